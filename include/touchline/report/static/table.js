// A table block: its bars and intervals, its filter, and its download.
"use strict";

const FIRST_ROWS = 12;
const COLOUR = Symbol("colour");
const FORMULA = /^(?![-+]?[\d.]*$)[-+=@\t\r]/;

function csv(block) {
  const cell = (value) => {
    // A spreadsheet would run such a name as a formula.
    const text = typeof value === "string" && FORMULA.test(value) ? `'${value}` : String(value ?? "");
    return /[",\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return "\ufeff" + [block.names, ...block.rows].map((row) => row.map(cell).join(",") + "\r\n").join("");
}

function download(block) {
  const href = URL.createObjectURL(new Blob([csv(block)], { type: "text/csv" }));
  element("a", { href, download: `${block.title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function drawTable(block, state) {
  const rows = block.rows.map((cells, row) => ({ ...Object.fromEntries(block.names.map((name, n) => [name, cells[n]])), [COLOUR]: block.colours[row] }));
  const extent = (columns) => {
    const values = rows.flatMap((row) => columns.flatMap((column) => [column.name, ...(column.interval ?? [])].map((name) => row[name] ?? 0)));
    return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [0, 1e-12]);
  };
  const [low, high] = extent(block.columns.filter((column) => column.bar));
  const darkest = extent(block.columns.filter((column) => column.shaded))[1];

  function stretch(className, from, to) {
    const made = element("i", { className });
    made.style.left = `${(100 * (Math.min(from, to) - low)) / (high - low)}%`;
    made.style.width = `${(100 * Math.abs(to - from)) / (high - low)}%`;
    return made;
  }

  function content(row, column) {
    const value = row[column.name];
    const text = formatted(value, column.format);
    const [from, to] = (column.interval ?? []).map((name) => row[name]);
    const range = from == null ? "" : `${formatted(from, column.format)} to ${formatted(to, column.format)}`.replace(" pts", "");
    if (value == null || value === "") return [];
    if (column.link && state.has({ [column.link]: value })) return [element("a", { href: address(state.page, { ...state.choices, [column.link]: value }) }, text)];
    if (column.format === "badge") return [badge(text)];
    if (column.format === "code") return [element("code", {}, text)];
    if (column.format === "channel") {
      const swatch = element("i", { className: "swatch" });
      swatch.style.background = palette.of(value);
      return [swatch, text];
    }
    if (!column.bar) return [text, range && element("small", {}, range)];
    const fill = stretch("fill", 0, value);
    fill.style.background = palette.of(row[COLOUR]);
    const track = element("span", { className: "track" }, low < 0 && stretch("zero", 0, 0), fill, range && stretch("whisker", from, to));
    return [element("span", { className: "bar", title: range }, element("b", {}, text), track)];
  }

  const kind = (column) => (column.bar ? "drawn" : column.format in NUMBERS ? "number" : column.format === "badge" ? "word" : column.format);
  function drawRow(row) {
    const cells = block.columns.map((column) => {
      const cell = element("td", { className: kind(column) }, ...content(row, column));
      cell.classList.toggle("long", cell.textContent.length > 28);
      if (column.shaded) cell.style.background = `color-mix(in srgb, var(--plain) ${(55 * (row[column.name] ?? 0)) / darkest}%, transparent)`;
      return cell;
    });
    return element("tr", {}, ...cells);
  }

  const body = element("tbody");
  const more = element("button", {});
  const filter = element("input", { type: "search", placeholder: "Find", ariaLabel: `Find in ${block.title}` });
  let most = rows.length <= 1.5 * FIRST_ROWS ? rows.length : FIRST_ROWS;
  function fill() {
    const wanted = filter.value.toLowerCase();
    const found = rows.filter((row) => Object.values(row).some((cell) => String(cell ?? "").toLowerCase().includes(wanted)));
    body.replaceChildren(...found.slice(0, most).map(drawRow));
    more.hidden = found.length <= most;
    more.textContent = `Show more of the ${digits(found.length, 0)}`;
  }
  more.onclick = () => ((most *= 5), fill());
  filter.oninput = fill;
  fill();

  const head = element("tr", {}, ...block.columns.map((column) => element("th", { className: kind(column), scope: "col" }, column.label)));
  const save = element("button", { onclick: () => download(block), title: "Download as CSV" }, "CSV");
  const tools = element("div", { className: "tools" }, rows.length > most && filter, save);
  const table = element("table", {}, element("thead", {}, head), body);
  return rows.length ? card(block, tools, element("div", { className: "scroll" }, table), more) : "";
}
