"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const isLive = "live" in document.body.dataset;

// The marks of a timeline, from left to right. Each lane has a place for every mark.
function marksOf(timeline) {
  const placed = all("a.mark", timeline).map((mark) => [[...mark.parentNode.children].indexOf(mark), mark]);
  return placed.sort((a, b) => a[0] - b[0]).map(([, mark]) => mark);
}

// Each timeline is one tab stop.
function setTabStops() {
  for (const marks of all(".timeline").map(marksOf)) {
    const stop = marks.includes(document.activeElement) ? document.activeElement : marks.at(-1);
    for (const mark of marks) mark.tabIndex = mark === stop ? 0 : -1;
  }
}

// In a file, a link from a finding names that finding in the write.
function followFragment() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches(".write .finding")) {
    for (const other of target.parentNode.children) other.open = other === target;
    target.parentNode.prepend(target);
    target.closest(".write").scrollIntoView();
    target.closest(".write").focus({ preventScroll: true });
  } else if (target?.matches(".mark")) {
    target.focus();
    target.scrollIntoView({ block: "center", inline: "nearest" });
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") all(".close").find((link) => link.offsetParent)?.click();
  const timeline = event.target.closest?.(".timeline");
  if (!timeline || event.altKey || event.metaKey) return;
  const marks = marksOf(timeline);
  const at = marks.indexOf(event.target);
  const next = marks[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: marks.length - 1 }[event.key]];
  if (next) {
    event.preventDefault();
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest", inline: "nearest" });
    setTabStops();
  }
});

document.addEventListener("click", async (event) => {
  if (!event.target.matches(".copy")) return;
  const snippet = event.target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(snippet.textContent);
    event.target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(snippet);
    event.target.textContent = "Selected";
  }
});

// Makes `old` like `fresh` in place, so that focus, scrolling and what is unfolded stay as they are.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value !== null) old.setAttribute(name, value);
    else if (name !== "tabindex") old.removeAttribute(name);
  }
  const kindOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!spare.has(kindOf(node))) spare.set(kindOf(node), []);
    spare.get(kindOf(node)).push(node);
  }
  const children = [...fresh.childNodes].map((node) => {
    const twin = spare.get(kindOf(node))?.pop();
    if (twin) morph(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // What holds the focus must not be moved, so the others are put around it.
  const pivot = children.findIndex((node) => node.contains(document.activeElement));
  let next = null;
  for (let at = children.length - 1; at >= 0; at--) {
    const node = children[at];
    if (at !== pivot && (node.parentNode !== old || node.nextSibling !== next)) old.insertBefore(node, next);
    next = node;
  }
}

function say(text) {
  const status = document.getElementById("status");
  if (status.textContent !== text) status.textContent = text;
  status.classList.toggle("stale", text !== "live");
}

let isPressed = false;
addEventListener("pointerdown", () => { isPressed = true; });
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => { isPressed = false; });

// Why an update would take something from under the reader.
function reasonToWait(fresh) {
  const mark = document.activeElement.closest(".mark");
  if (!getSelection().isCollapsed) return "paused while text is selected";
  if (isPressed) return "paused";
  if (mark && !fresh.getElementById(mark.id)) return "paused while a mark has the focus";
}

let shown = {};

// `isAsked` if the reader has just changed the address.
async function refresh(isAsked) {
  const address = location.search;
  const headers = shown.address === address ? { "If-None-Match": shown.version } : {};
  const response = await fetch(address || "?", { headers });
  if (response.status === 304) return say("live");
  if (!response.ok) return say(response.status === 401 ? "signed out" : `not updating: error ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (address !== location.search) return;
  if (response.redirected) return say("not updating: reload the page");
  const reason = !isAsked && reasonToWait(fresh);
  if (reason) return say(reason);
  const atEnd = all(".timeline").filter((it) => it.scrollLeft + it.clientWidth > it.scrollWidth - 5 && !it.matches(":focus-within"));
  morph(document.querySelector("main"), fresh.querySelector("main"));
  for (const timeline of atEnd) timeline.scrollLeft = timeline.scrollWidth;
  setTabStops();
  shown = { address, version: response.headers.get("ETag") };
  say("live");
}

// It asks, and holds no stream open: a browser allows only six connections for all its tabs.
async function follow() {
  const started = performance.now();
  if (!document.hidden) await refresh().catch(() => say("not updating: armtap does not answer"));
  // However long a page takes to make, that is a small share of the server's time.
  setTimeout(follow, Math.max(1000, 10 * (performance.now() - started)));
}

function search(event) {
  const given = [...new FormData(event.currentTarget)].filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(given)}`);
  refresh(true).catch(() => say("not updating: armtap does not answer"));
}

for (const kind of ["input", "change"]) document.getElementById("search")?.addEventListener(kind, search);

document.getElementById("filters")?.addEventListener("change", (event) => {
  if (event.target.matches("select, [type=checkbox]")) event.currentTarget.requestSubmit();
});

addEventListener("hashchange", followFragment);
for (const timeline of all(".timeline")) timeline.scrollLeft = timeline.scrollWidth;
followFragment();
setTabStops();
if (isLive) {
  say("live");
  setTimeout(follow, 1000);
}
