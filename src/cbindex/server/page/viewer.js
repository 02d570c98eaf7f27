// A closer look at a photo or a video.

import { ask, mediaUrl, previewUrl, thumbnailUrl } from "./api.js";
import { $, baseName, button, clock, element, text } from "./dom.js";
import { picture } from "./picture.js";

let viewed = null;

export function view(item, searchWith) {
  viewed = item;
  $("#viewer-name").textContent = baseName(item.path);
  showFacts(item);
  $("#viewer-note").textContent = item.inliers ? `${item.inliers} features agree with the query.` : "";
  $("#strip").replaceChildren();
  $("#viewer-search").onclick = () => {
    const chosen = viewed;
    $("#viewer").close();
    searchWith(chosen);
  };
  $("#viewer").onclick = ({ target }) => target === $("#viewer") && $("#viewer").close();
  $("#viewer").onclose = () => $("#viewer").open || $("#screen").replaceChildren();
  $("#viewer").showModal();
  const show = item.kind === "video" ? play : showPages;
  show(item).catch((error) => ($("#viewer-note").textContent = error.message));
}

function showFacts({ path, size, page, pages, online }) {
  const facts = [path, size.join(" × "), page && `page ${page} of ${pages}`, !online && "offline"];
  $("#viewer-path").textContent = facts.filter(Boolean).join(" · ");
}

async function showPages(item) {
  const first = picture(previewUrl(item.keyframe), item);
  $("#screen").replaceChildren(first);
  if (item.pages === 1) return;
  const { keyframes } = await ask(`files/${item.file}`);
  if (!first.isConnected) return;
  const turnTo = (keyframe) => {
    viewed = { ...item, keyframe: keyframe.id, page: keyframe.page, size: keyframe.size };
    showFacts(viewed);
    $("#screen").replaceChildren(keyframe.id === item.keyframe ? first : picture(previewUrl(keyframe.id)));
    highlight(keyframes.indexOf(keyframe));
  };
  showStrip(keyframes, (keyframe) => `page ${keyframe.page}`, turnTo);
  turnTo(keyframes.find((each) => each.id === item.keyframe));
}

async function play(item) {
  const src = `${mediaUrl(item.file)}#t=${item.time ?? 0}`;
  const video = element("video", { src, controls: true, autoplay: true, muted: true, playsInline: true });
  const unplayable = new Promise((resolve) => {
    video.onerror = resolve;
    video.onloadedmetadata = () => video.videoWidth || resolve(); // only its sound can be decoded
  });
  $("#screen").replaceChildren(video);
  const { keyframes } = await ask(`files/${item.file}`);
  if (!video.isConnected) return;

  const shots = keyframes.filter((each, place) => each.shot !== keyframes[place - 1]?.shot);
  showStrip(shots, (shot) => clock(shot.span[0]), (shot) => (video.currentTime = shot.span[0]));
  video.ontimeupdate = () => {
    const now = video.currentTime + 0.01;
    const nearest = (a, b) => (Math.abs(b.time - now) < Math.abs(a.time - now) ? b : a);
    const place = Math.max(0, shots.findLastIndex((shot) => shot.span[0] <= now));
    viewed = { ...item, keyframe: keyframes.filter((each) => each.shot === shots[place].shot).reduce(nearest).id };
    highlight(place);
  };

  await unplayable;
  if (!video.isConnected) return;
  video.ontimeupdate = null;
  $("#viewer-note").textContent = "This video cannot be played here, so these are its keyframes.";
  const show = (keyframe) => {
    viewed = { ...item, keyframe: keyframe.id };
    $("#screen").replaceChildren(picture(thumbnailUrl(keyframe.id), keyframe.id === item.keyframe ? item : {}));
    highlight(keyframes.indexOf(keyframe));
  };
  showStrip(keyframes, (keyframe) => clock(keyframe.time), show);
  show(keyframes.find((each) => each.id === item.keyframe));
}

function showStrip(keyframes, labelOf, choose) {
  const frames = keyframes.map((keyframe) => {
    const label = labelOf(keyframe);
    const node = button(picture(thumbnailUrl(keyframe.id)), () => choose(keyframe), { ariaLabel: `Go to ${label}` });
    node.append(text("badge time", label));
    return node;
  });
  $("#strip").replaceChildren(...frames);
}

function highlight(place) {
  const frame = $("#strip").children[place];
  if (!frame || frame.ariaCurrent) return;
  for (const each of $("#strip").children) each.ariaCurrent = each === frame ? "true" : null;
  frame.scrollIntoView({ block: "nearest", inline: "center" });
}
