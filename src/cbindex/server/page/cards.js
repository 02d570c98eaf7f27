import { thumbnailUrl } from "./api.js";
import { baseName, button, clock, counted, element, text } from "./dom.js";
import { picture } from "./picture.js";

// A photo or a shot in a grid. `action` says what a click on its picture does.
export function card(item, action, onclick, ...details) {
  const name = baseName(item.path);
  const cover = button(picture(thumbnailUrl(item.keyframe), item), onclick, { ariaLabel: `${action} ${name}` });
  cover.className = "cover";
  if (item.verified) cover.append(text("badge proof", item.mirrored ? "✓ Verified, mirrored" : "✓ Verified"));
  if (item.kind === "video") cover.append(text("badge time", `▶ ${clock(item.time ?? item.duration)}`));
  if (item.pages > 1) cover.append(text("badge time", item.page ? `Page ${item.page}` : counted(item.pages, "page")));
  if (!item.online) cover.append(text("badge offline", "Offline"));
  const title = element("p", { className: "name", title: item.path }, name);
  const className = item.verified ? "card verified" : "card";
  return element("li", { className }, cover, title, element("div", { className: "details" }, ...details));
}
