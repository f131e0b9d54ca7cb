"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const say = (text) => { document.getElementById("status").textContent = text; };

// Each timeline is one tab stop, and starts at its latest write.
function prepare() {
  for (const timeline of all(".timeline")) {
    marksOf(timeline).forEach((mark, at, marks) => { mark.tabIndex = at === marks.length - 1 ? 0 : -1; });
    timeline.scrollLeft = timeline.scrollWidth;
  }
}

function marksOf(timeline) {
  return all("a.mark", timeline).sort((a, b) => a.id.slice(1) - b.id.slice(1));
}

// :target does not follow an element that a live update has replaced.
function showTarget() {
  for (const write of all(".write")) write.classList.toggle("open", `#${write.id}` === location.hash);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".write.open .close")?.click();
  const timeline = event.target.closest?.(".timeline");
  if (!timeline) return;
  const marks = marksOf(timeline);
  const at = marks.indexOf(event.target);
  const next = marks[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: marks.length - 1 }[event.key]];
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

document.addEventListener("click", async (event) => {
  if (!event.target.matches(".copy")) return;
  const snippet = event.target.previousElementSibling;
  getSelection().selectAllChildren(snippet);
  try {
    await navigator.clipboard.writeText(snippet.textContent);
    event.target.textContent = "Copied";
  } catch {
    event.target.textContent = "Selected";
  }
});

let shown = "";

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return say(`not updating: ${response.status}`);
  const html = await response.text();
  if (html === shown || !getSelection().isCollapsed && !document.activeElement.matches(".copy")) return;
  shown = html;
  const focused = document.activeElement.id;
  const opened = all("details[open]").map((details) => details.id);
  const scrolled = all(".timeline").map((t) => (t.scrollLeft + t.clientWidth < t.scrollWidth - 5 ? t.scrollLeft : null));
  document.querySelector("main").replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("main"));
  prepare();
  showTarget();
  all(".timeline").forEach((timeline, at) => { timeline.scrollLeft = scrolled[at] ?? timeline.scrollLeft; });
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  document.getElementById(focused)?.focus({ preventScroll: true });
}

function follow() {
  let isDue = false;
  const soon = () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => refresh().catch(() => say("reconnecting")).finally(() => { isDue = false; }), 1000);
  };
  const events = new EventSource("v1/events");
  events.onopen = () => { say("live"); soon(); };
  events.onerror = () => say("reconnecting");
  for (const kind of ["exchange", "finding", "lagged"]) events.addEventListener(kind, soon);
  // Findings also end by going quiet, which is no event.
  setInterval(soon, 15000);
}

addEventListener("hashchange", showTarget);
prepare();
showTarget();
if ("live" in document.body.dataset) follow();
