"use strict";
// The page is a fold too: what shows at a frame is the sum of the changes in the frames up to it.
const byId = (id) => document.getElementById(id);
const { frames, files, arrows, scopes } = JSON.parse(byId("data").textContent);
const svg = document.querySelector("#graph svg");
const last = frames.length - 1;
const TOKENS =
  /(?<comment>#.*)|(?<string>"[^"]*"|'[^']*')|(?<number>\b\d[\d._]*\b)|(?<keyword>@[\w.]+|\b(?:def|return|yield|from|for|in|if|else|lambda|try|except|with|as|import|raise|while)\b)/g;
const LEGIBLE = 0.62; // the least scale at which the whole graph is shown at first
let at = 0;
let shownFile = null;
let closeUp = null;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // a string becomes a text node, never markup
  return made;
}

function svgElement(parent, tag, attributes) {
  const made = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function foldUpTo(end) {
  const sum = { boxes: new Set(), badges: new Map(), stored: new Map(), done: new Set(), variables: new Map() };
  for (const frame of frames.slice(0, end + 1)) {
    if (frame.kind !== "node") {
      sum.badges.clear();
      sum.done.clear();
    }
    for (const box of frame.hide ?? []) sum.boxes.delete(box);
    for (const box of frame.show ?? []) sum.boxes.add(box);
    for (const box of frame.ran ?? []) sum.done.add(box);
    for (const [box, text, stored] of frame.badges ?? []) (stored ? sum.stored : sum.badges).set(box, text);
    for (const value of frame.written ?? []) sum.variables.set(value[0], value);
    sum.oldFields = sum.fields ?? frame.fields;
    sum.fields = frame.fields ?? sum.fields;
  }
  return sum;
}

function coloured(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  return element("span", "", ...parts, text.slice(end));
}

function showSource(frame) {
  const [number, line] = frame.place ?? [shownFile ?? 0, null];
  const file = files[number];
  const code = byId("code");
  if (!file) return;
  if (number !== shownFile) {
    shownFile = number;
    const rows = file.lines.map(([n, text], i) => {
      const gap = i > 0 && file.lines[i - 1][0] !== n - 1;
      return element("div", gap ? "line gap" : "line", element("span", "", String(n)), coloured(text));
    });
    code.replaceChildren(...(rows.length ? rows : [element("p", "value", "Python kept no source for this code.")]));
  }
  byId("file").textContent = line ? `${file.name}:${line}` : file.name;
  file.lines.forEach(([n], i) => code.children[i].classList.toggle("current", n === line));
  const current = code.querySelector(".current");
  if (current) reveal(code, current);
}

function reveal(pane, target) {
  const outer = pane.getBoundingClientRect();
  const inner = target.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 2;
  if (inner.left < outer.left || inner.right > outer.right) pane.scrollLeft += inner.left - outer.left - outer.width / 2;
}

function valueBlock([name, type, text], className = "") {
  return element("div", `value ${className}`, element("b", "", name), element("span", "", type), element("pre", "", text));
}

function showAccount(frame) {
  byId("kind").textContent = byId("kind").dataset.kind = frame.kind;
  byId("note").textContent = frame.note;
  const rows = (frame.rows ?? []).map(([verb, text]) => element("div", "row", element("span", verb, verb), text));
  byId("rows").replaceChildren(...rows, ...(frame.values ?? []).map((value) => valueBlock(value)));
}

function showState(frame, { fields, oldFields, variables }) {
  const row = ([name, text]) =>
    element("div", text === oldFields[name] ? "" : "changed", element("dt", "", name), element("dd", "", text));
  byId("fields").replaceChildren(...Object.entries(fields).map(row));
  const blocks = [...variables.values()].map((value) => valueBlock(value, frame.written?.includes(value) ? "changed" : ""));
  byId("variables").replaceChildren(...blocks);
  byId("store").hidden = !blocks.length;
}

function showBadge(box, text, className) {
  const { x, y, width, height } = byId(`b${box}`).getBBox();
  const badge = svgElement(svg.firstElementChild, "g", {
    class: className,
    transform: `translate(${x + width / 2} ${y + height + 5})`,
  });
  const wide = text.length * 6.1 + 10;
  svgElement(badge, "rect", { x: -wide / 2, y: -7.5, width: wide, height: 15, rx: 7.5 });
  svgElement(badge, "text", { y: 3.5 }).textContent = text;
}

function showGraph(frame, { boxes, badges, stored, done }) {
  const running = frame.kind === "run" || frame.kind === "node";
  const waits = (box) => running && !done.has(box) && !badges.has(box);
  const paint = (id, present, box) => {
    const classes = byId(id).classList;
    classes.toggle("absent", !present);
    classes.toggle("waiting", box !== undefined && waits(box));
    for (const mark of ["added", "shared", "ran"]) classes.toggle(mark, frame[mark]?.includes(box) ?? false);
  };
  svg.querySelectorAll(".node").forEach(({ id }) => paint(id, boxes.has(+id.slice(1)), +id.slice(1)));
  arrows.forEach(([from, to], i) => paint(`a${i}`, boxes.has(from) && boxes.has(to), to));
  scopes.forEach((members, i) => paint(`s${i}`, members.some((box) => boxes.has(box))));
  svg.querySelectorAll(".badge").forEach((badge) => badge.remove());
  badges.forEach((text, box) => showBadge(box, text, frame.badges?.some(([now]) => now === box) ? "badge new" : "badge"));
  stored.forEach((text, box) => showBadge(box, text, "badge stored"));

  const pane = byId("graph");
  const { width, height } = svg.viewBox.baseVal;
  const whole = Math.min((pane.offsetWidth - 32) / width, (pane.offsetHeight - 24) / height, 1.7);
  const close = closeUp ?? whole < LEGIBLE;
  const scale = close ? Math.max(1.1, whole * 1.5) : Math.max(whole, 0.01);
  Object.assign(svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
  byId("zoom").textContent = close ? "Show all" : "Zoom in";
  byId("zoom").onclick = () => {
    closeUp = !close;
    go(at);
  };
  const focus = (frame.ran ?? frame.added ?? frame.shared)?.at(-1);
  if (focus !== undefined) reveal(pane, byId(`b${focus}`));
}

function go(number) {
  at = Math.max(0, Math.min(last, number));
  const frame = frames[at];
  const sum = foldUpTo(at);
  byId("slider").value = at;
  byId("position").textContent = `${at} of ${last} steps taken`;
  byId("back").ariaDisabled = at === 0;
  byId("forward").ariaDisabled = byId("skip").ariaDisabled = at === last;
  byId("hint").hidden = sum.boxes.size > 0;
  showSource(frame);
  showAccount(frame);
  showState(frame, sum);
  if (svg) showGraph(frame, sum);
}

// Whether a frame is the last of its line, or of its run.
function endsStretch(i) {
  const next = frames[i + 1];
  if (i <= 0 || !next) return true;
  return next.kind !== "node" && (frames[i].kind === "node" || String(next.place) !== String(frames[i].place));
}

function skip(way) {
  let i = at + way;
  while (!endsStretch(i)) i += way;
  go(i);
}

const KEYS = {
  ArrowLeft: () => go(at - 1),
  ArrowRight: () => go(at + 1),
  ArrowUp: () => skip(-1),
  ArrowDown: () => skip(1),
  Home: () => go(0),
  End: () => go(last),
};
addEventListener("keydown", (event) => {
  if (KEYS[event.key] && !event.altKey && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("resize", () => go(at));
byId("back").onclick = KEYS.ArrowLeft;
byId("forward").onclick = KEYS.ArrowRight;
byId("skip").onclick = KEYS.ArrowDown;
byId("slider").max = last;
byId("slider").oninput = (event) => go(+event.target.value);
byId("zoom").hidden = !svg;
go(parseInt(location.hash.slice(1)) || 0);
