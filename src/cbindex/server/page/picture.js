import { element } from "./dom.js";

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A picture and, over it, a hit's matched region. Both are fitted into the same box, so they line up.
export function picture(src, { size, outline } = {}) {
  const box = element("span", { className: "picture" }, element("img", { src, alt: "", loading: "lazy" }));
  if (outline) {
    const [width, height] = size;
    const outside = svg("path", { d: `M0,0H${width}V${height}H0Z M${outline.join(" ")}Z` });
    const edge = svg("polygon", { points: outline.join(" ") });
    box.append(svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true }, outside, edge));
  }
  return box;
}
