// Numbers as a person would round them, colours, and elements that hold only text.
"use strict";

const digits = (value, least, most = least) =>
  value.toLocaleString("en-US", { minimumFractionDigits: least, maximumFractionDigits: most }).replace(/^-(?=[0.]*$)/, "");
const significant = (value, count) => value.toLocaleString("en-US", { maximumSignificantDigits: count });
const signed = (value, text) => (value > 0 && /[1-9]/.test(text) ? "+" : "") + text;
const amount = (value) => (Math.abs(value) >= 100 ? digits(value, 0) : digits(value, 0, Math.abs(value) >= 10 ? 1 : 2));

const NUMBERS = {
  count: (value) => digits(value, 0, Math.abs(value) < 10 ? 1 : 0),
  amount,
  change: (value) => signed(value, amount(value)),
  ratio: (value) => (value && Math.abs(value) < 0.1 ? significant(value, 2) : digits(value, Math.abs(value) < 100 ? 2 : 0)),
  precise: (value) => digits(value, 4),
  percent: (value) => (Math.abs(value) < 0.01 ? significant(100 * value, 2) : digits(100 * value, 1)) + "%",
  points: (value) => signed(value, digits(100 * value, 1)) + " pts",
  hour: (value) => String(value).padStart(2, "0") + ":00",
};

const formatted = (value, format) => (value == null ? "" : (NUMBERS[format] ?? String)(value));

const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

const palette = {
  channels: [],
  // A place in the palette, or a channel. One without a colour of its own is grey.
  of(key) {
    if (key === "plain" && !this.channels.includes(key)) return cssValue("--plain");
    const place = typeof key === "number" ? key % 8 : this.channels.indexOf(key);
    return cssValue(place < 0 ? "--grey" : `--colour-${place}`);
  },
};

// Strings become text nodes, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const address = (page, choices) => `#${page}?${new URLSearchParams(choices)}`;

const badge = (word) => element("span", { className: `badge ${word.replace(/\W/g, "-")}` }, word);

const card = (block, ...children) =>
  element("section", { className: "card" }, element("h3", {}, block.title), block.about && element("p", {}, block.about), ...children);
