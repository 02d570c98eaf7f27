// Elements are built from nodes and text, never from markup, so that a file name stays text.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const text = (className, words) => element("span", { className }, words);
export const button = (label, onclick, properties = {}) => element("button", { onclick, ...properties }, label);

export const notice = (className, title, ...more) =>
  element("div", { className: `notice ${className}` }, element("strong", {}, title), ...more);

export const failure = (error, retry) =>
  notice("error", "That did not work", text("", error.message), button("Try again", retry));

export const baseName = (path) => path.split(/[\\/]/).pop();
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}
