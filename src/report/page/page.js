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
  const name = location.hash.slice(1);
  const target = document.getElementById(name) ?? all("[data-anchor]").find((it) => it.dataset.anchor === name);
  const close = target?.closest(".write")?.querySelector(".close");
  if (close) close.href = close.dataset.usual ??= close.getAttribute("href");
  if (target?.matches(".write .finding")) {
    for (const other of target.parentNode.children) other.open = other === target;
    target.parentNode.prepend(target);
    target.closest(".write").scrollIntoView();
    target.closest(".write").focus({ preventScroll: true });
    close.href = `#${name.slice(name.indexOf("-") + 1)}`;
  } else if (target?.matches(".mark, li")) {
    (target.querySelector("a") ?? target).focus();
    target.scrollIntoView({ block: "center", inline: "nearest" });
  }
}

function goBack() {
  const close = all(".close").find((link) => link.offsetParent);
  if (close) close.click();
  else if (isLive && document.querySelector(".resource")) location.assign(sessionStorage.getItem("list") || "?");
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.target.matches("input, select")) goBack();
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

// A row, a choice or a link to a write is never turned into another.
const opensWrite = (node) => node.matches?.(":not(nav) > a[href*='write=']");
function kindOf(node) {
  const key = node.id || node.dataset?.key || (opensWrite(node) && node.search) || (node.nodeName === "OPTION" && node.value);
  return `${node.nodeName}#${key || ""}`;
}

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

function say(text, isCutOff = false) {
  const status = document.getElementById("status");
  if (status.textContent !== text) status.textContent = text;
  status.classList.toggle("stale", text !== "live");
  status.classList.toggle("cut-off", isCutOff);
}

function offerSignIn() {
  if (document.querySelector("#status a")) return;
  say("signed out: ", true);
  const link = Object.assign(document.createElement("a"), { href: location.search || "?", textContent: "sign in" });
  link.addEventListener("click", () => location.reload());
  document.getElementById("status").append(link);
}

let isPressed = false;
addEventListener("pointerdown", () => { isPressed = true; });
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => { isPressed = false; });

function twinOf(link, page) {
  return all("main a", page).find((it) => it.id === link.id && it.getAttribute("href") === link.getAttribute("href"));
}

// Why an update would take something from under the reader.
function reasonToWait(fresh) {
  if (!getSelection().isCollapsed) return "paused while text is selected";
  if (isPressed) return "paused";
  if (opensWrite(document.activeElement) && !twinOf(document.activeElement, fresh)) return "paused while a write has the focus";
}

function show(fresh) {
  const atEnd = all(".timeline").filter((it) => it.scrollLeft + it.clientWidth > it.scrollWidth - 5 && !it.matches(":focus-within"));
  const chosen = all("select").map((menu) => [menu, menu.value]);
  const focus = opensWrite(document.activeElement) && document.activeElement.cloneNode();
  morph(document.querySelector("main"), fresh.querySelector("main"));
  for (const [menu, value] of chosen) if ([...menu.options].some((it) => it.value === value)) menu.value = value;
  if (focus && !opensWrite(document.activeElement)) twinOf(focus, document)?.focus({ preventScroll: true });
  for (const timeline of atEnd) timeline.scrollLeft = timeline.scrollWidth;
  setTabStops();
}

const NO_ANSWER = "not updating: armtap does not answer";
let shown = {};
// In milliseconds: between two updates, and what the last one took.
let pause = 1000;
let took = 0;

// `isAsked` if the reader has just changed the address.
async function refresh(isAsked) {
  const address = location.search;
  const headers = shown.address === address ? { "If-None-Match": shown.version } : {};
  const response = await fetch(address || "?", { headers });
  const sayLive = () => say(pause > 5000 ? `updated every ${Math.round(pause / 5000) * 5} s` : "live");
  if (response.status === 304) return sayLive();
  if (response.status === 401) return offerSignIn();
  if (!response.ok) return say(`not updating: error ${response.status}`, true);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (address !== location.search) return;
  if (response.redirected) return say("not updating: reload the page", true);
  const reason = !isAsked && reasonToWait(fresh);
  if (reason) return say(reason);
  show(fresh);
  shown = { address, version: response.headers.get("ETag") };
  sayLive();
}

// It asks, and holds no stream open: a browser allows only six connections for all its tabs.
async function follow() {
  const started = performance.now();
  const overdue = setTimeout(() => say(NO_ANSWER, true), 3000 + pause / 5);
  if (!document.hidden) await refresh().catch(() => say(NO_ANSWER, true));
  clearTimeout(overdue);
  // However long a page takes to make, that is a small share of the server's time. One slow answer
  // says nothing of that: the server may have been suspended.
  const before = took;
  took = performance.now() - started;
  pause = Math.max(1000, 10 * Math.min(before, took));
  setTimeout(follow, pause);
}

function search(event) {
  const given = [...new FormData(event.currentTarget)].filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(given)}`);
  sessionStorage.setItem("list", location.search);
  refresh(true).catch(() => say(NO_ANSWER, true));
}

for (const kind of ["input", "change"]) document.getElementById("search")?.addEventListener(kind, search);

document.getElementById("filters")?.addEventListener("change", (event) => {
  if (event.target.matches("select, [type=checkbox]")) event.currentTarget.requestSubmit();
});

// Whoever gives a day as the end means all of it.
document.getElementById("filters")?.addEventListener("submit", ({ target: { elements: { until } } }) => {
  if (/^\d{4}-\d\d-\d\d$/.test(until.value.trim())) until.value = `${until.value.trim()} 23:59:59.999`;
});

if (document.getElementById("search")) sessionStorage.setItem("list", location.search);
addEventListener("hashchange", followFragment);
for (const timeline of all(".timeline")) timeline.scrollLeft = timeline.scrollWidth;
followFragment();
setTabStops();
if (isLive) {
  say("live");
  setTimeout(follow, 1000);
}
