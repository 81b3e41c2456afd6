// Finds the page that the address names, in this file or from Airflow, and draws its blocks.
"use strict";

const packed = JSON.parse(document.getElementById("pages")?.textContent ?? "null");
const main = document.querySelector("main");

function picker(label, options, value, onPick) {
  const select = element("select", { onchange: () => onPick(select.value) }, ...options.map(([value, text]) => element("option", { value }, text)));
  select.value = value;
  return element("label", { className: "picker" }, label, select);
}

function drawTabs({ label, views }, state) {
  const view = element("div", { className: "stack" });
  const show = (n) => view.replaceChildren(...drawAll(views[n]?.[1] ?? [], state));
  show(0);
  return element("div", { className: "stack" }, views.length > 1 && picker(label, views.map(([name], n) => [n, name]), 0, show), view);
}

const DRAW = {
  heading: ({ text, about }) => element("div", {}, element("h2", {}, text), about && element("p", {}, about)),
  line: ({ text, badge: word, page, choices }) =>
    element("div", { className: "line" }, word && badge(word), element("span", {}, text, page && " ", page && element("a", { href: address(page, choices) }, "See why"))),
  empty: ({ text, command }) => element("div", { className: "empty" }, text, command && element("code", {}, command)),
  figures: ({ figures }) =>
    element("div", { className: "figures" }, ...figures.map(([label, value, format]) => element("div", { className: "card" }, element("b", {}, formatted(value, format)), label))),
  beside: ({ blocks }, state) => element("div", { className: "beside" }, ...drawAll(blocks, state)),
  tabs: drawTabs,
  table: drawTable,
  chart: drawChart,
};

const drawAll = (blocks, state) => blocks.map((block) => DRAW[block.kind](block, state));

const inFile = ({ page, choices }) =>
  packed[page].find((made) => made.choices.every(({ name, value, options }) => value === (choices[name] ?? options[0][0])));

async function load(state) {
  if (packed) return inFile(state) ?? Promise.reject(new Error("This view is not in the file. Open the report in Airflow to see it."));
  const asked = new URLSearchParams([...new URLSearchParams(location.search), ...Object.entries(state.choices)]);
  const response = await fetch(`pages/${state.page}?${asked}`);
  if (response.ok) return response.json();
  throw new Error(response.status === 401 ? "Log in to Airflow again." : await response.text());
}

function drawChoices(made, state) {
  // A file holds each choice's options only with the other choices at their defaults.
  const others = packed ? {} : state.choices;
  const pickers = made.choices.map(({ name, label, options, value }) => {
    const held = options.filter(([option]) => state.has({ [name]: option }));
    const pick = (option) => (location.hash = address(state.page, { ...others, [name]: option }));
    return (held.length > 1 || name === "period" || name === "day") && picker(label, held, value, pick);
  });
  return pickers.some(Boolean) ? element("div", { className: "choices" }, ...pickers) : "";
}

// The workspace is in the query, so that it outlasts every link and choice.
function drawWorkspaces({ workspaces = [], workspace }, state) {
  const pick = (name) => (location.href = `?${new URLSearchParams({ workspace: name })}#${state.page}`);
  const options = workspaces.map((name) => [name, name || "(default)"]);
  document.querySelector("header .picker")?.remove();
  if (options.length > 1) document.querySelector("header").append(picker("Workspace", options, workspace, pick));
}

async function show() {
  const asked = location.hash;
  const [name, query] = asked.slice(1).split("?");
  const links = [...document.querySelectorAll("nav a")];
  const current = links.find((link) => link.hash === `#${name}`) ?? links[0];
  const state = { page: current.hash.slice(1), choices: Object.fromEntries(new URLSearchParams(query)) };
  state.has = (choices) => !packed || inFile({ page: state.page, choices });
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  main.ariaBusy = "true";
  const made = await load(state).catch((error) => ({ blocks: [{ kind: "empty", text: error.message }], choices: [], coloured: [] }));
  if (asked !== location.hash) return;
  palette.channels = made.coloured;
  drawWorkspaces(made, state);
  main.replaceChildren(drawChoices(made, state), ...drawAll(made.blocks, state));
  document.querySelector("footer").textContent = made.footer ?? "";
  main.dataset.page = state.page;
  main.ariaBusy = "false";
}

// Inside Airflow the theme is Airflow's; elsewhere it is the system's.
const system = matchMedia("(prefers-color-scheme: dark)");
const airflow = window.frameElement?.ownerDocument.documentElement;

function followTheme() {
  const theme = (airflow ? airflow.classList.contains("dark") : system.matches) ? "dark" : "light";
  if (document.documentElement.dataset.theme === theme) return;
  document.documentElement.dataset.theme = theme;
  show();
}

if (airflow) new MutationObserver(followTheme).observe(airflow, { attributeFilter: ["class"] });
system.onchange = followTheme;
window.onhashchange = () => show().then(() => scrollTo(0, 0));
followTheme();
