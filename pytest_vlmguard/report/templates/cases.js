"use strict";
// Every string from the run enters the page as a text node, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("case-data").textContent);
const filters = byId("filters");
const dialog = byId("case");
const grids = [...document.querySelectorAll("[role=grid]")];
const squares = new Map(
  [...document.querySelectorAll("[data-case]")].map((td) => [td.dataset.case, td]),
);
let matching = [...squares.values()];
let opened = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function describe(td) {
  const id = td.dataset.case;
  const row = td.parentElement;
  const [outcome, change] = td.getAttribute("aria-label").split(", ");
  return {
    id,
    outcome,
    change: change ?? (["error", "not run"].includes(outcome) ? "" : "unchanged"),
    behavior: row.querySelector("b").textContent,
    category: row.dataset.category,
    attack: row.closest("table").rows[0].cells[td.cellIndex].textContent,
    entry: data.entries[id],
  };
}

// Filters

const searchable = new Map();

function mentions(td, words) {
  if (!searchable.has(td)) {
    const id = td.dataset.case;
    const texts = Object.values(data.entries[id]?.passages ?? {}).map((passage) => passage.text);
    const all = [id, td.parentElement.cells[0].textContent, data.notes[id], ...texts];
    searchable.set(td, all.join("\n").toLowerCase());
  }
  return words.every((word) => searchable.get(td).includes(word));
}

function applyFilters() {
  const { search, ...chosen } = Object.fromEntries(new FormData(filters));
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = Object.entries(chosen).filter(([, value]) => value);
  const fits = (td) => {
    const facts = describe(td);
    return wanted.every(([name, value]) => facts[name] === value);
  };
  matching = [];
  for (const grid of grids) {
    for (const row of grid.tBodies[0].rows) {
      const cells = [...row.cells].slice(1);
      const kept = cells.filter((td) => fits(td) && (!words.length || mentions(td, words)));
      row.hidden = !kept.length;
      if (kept.length) cells.forEach((td) => td.classList.toggle("dimmed", !kept.includes(td)));
      matching.push(...kept);
    }
    rove(matching.find((td) => grid.contains(td)));
  }
  const [some, all] = [matching.length, squares.size].map((count) => count.toLocaleString("en"));
  byId("matches").value = some === all ? "" : `${some} of ${all} cases match`;
}

filters.addEventListener("input", applyFilters);
filters.addEventListener("reset", () => setTimeout(applyFilters));
filters.addEventListener("submit", (event) => event.preventDefault());

// The grid is one tab stop, and the arrow keys move within it.

function rove(td) {
  td?.closest("table").querySelector("td[tabindex]")?.removeAttribute("tabindex");
  td?.setAttribute("tabindex", "0");
}

function focusSquare(td) {
  rove(td);
  td.focus();
}

function neighbor(td, event) {
  const rows = [...td.closest("tbody").rows].filter((row) => !row.hidden);
  const down = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
  const right = { ArrowRight: 1, ArrowLeft: -1, End: Infinity, Home: -Infinity }[event.key];
  if (!down && !right) return null;
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  const rowStep = down ?? (event.ctrlKey ? right : 0);
  const row = rows[clamp(rows.indexOf(td.parentElement) + rowStep, 0, rows.length - 1)];
  return row.cells[clamp(td.cellIndex + (right ?? 0), 1, row.cells.length - 1)];
}

for (const grid of grids) {
  rove(grid.querySelector("td"));
  grid.addEventListener("click", ({ target }) => {
    if (!target.matches("td")) return;
    focusSquare(target);
    openCase(target);
  });
  grid.addEventListener("mouseover", ({ target }) => {
    if (target.matches("tbody th")) target.title = target.textContent;
    if (target.matches("td")) target.title = `${target.dataset.case}: ${target.ariaLabel}`;
  });
  grid.addEventListener("keydown", (event) => {
    if (event.altKey || event.metaKey) return;
    const next = neighbor(event.target, event);
    if (next) focusSquare(next);
    else if (["Enter", " "].includes(event.key)) openCase(event.target);
    else return;
    event.preventDefault();
  });
}

// One case

function* passage(entry, key) {
  const { text, more, withheld } = entry.passages[key] ?? {};
  if (!text && !withheld) return;
  yield element("h3", "", data.titles[key]);
  yield withheld ? element("p", "withheld", `Withheld: ${withheld}.`) : element("p", "text", text);
  if (more) yield element("p", "aside", `${more.toLocaleString("en")} more characters left out.`);
}

function* images(entry) {
  for (const [index, src] of (entry.images ?? []).entries()) {
    yield Object.assign(new Image(), { src, alt: `Image ${index + 1} as sent, at a smaller size` });
  }
  if (entry.images_left_out) yield element("p", "aside", "Its images are left out, for size.");
}

function* guardVerdicts(entry) {
  if (entry.checks) yield element("h3", "", "Guard's verdicts");
  for (const { view, flagged, score, label, unreadable } of entry.checks ?? []) {
    const verdict = unreadable ? "unreadable" : flagged ? "flagged" : "passed";
    const details = [score === null ? "" : `score ${score.toPrecision(3)}`, label].filter(Boolean);
    const aside = element("span", "muted", details.map((detail) => ` · ${detail}`).join(""));
    yield element("p", "", `${view}: `, element("b", "", verdict), aside);
  }
  if (entry.blocked_by) yield* [element("h3", "", "Blocked by"), element("p", "", entry.blocked_by)];
}

function* caseBody({ id, entry, outcome }) {
  if (data.notes[id]) yield* [element("h3", "", "What happened"), element("p", "", data.notes[id])];
  if (entry) {
    for (const key of ["prompt", "context", "violation", "stimulus"]) yield* passage(entry, key);
    yield* images(entry);
    for (const key of ["recovered", "decoded"]) yield* passage(entry, key);
    yield* guardVerdicts(entry);
    for (const key of ["reply", "raw", "reason"]) yield* passage(entry, key);
  } else {
    const why = data.has_texts ? "They are left out of this file, for size." : "The run came without them.";
    yield element("h3", "", "Request and reply");
    yield element("p", "withheld", outcome === "not run" ? "This case has none." : why);
  }
  if (data.show && outcome !== "not run") {
    const command = element("code", "", `${data.show} '${id}'`);
    yield element("p", "step", element("span", "", "To read it in full"), command);
  }
}

function openCase(td) {
  const facts = describe(td);
  const tone = { bad: "failed", stopped: "failed", worse: "failed", better: "improved", error: "doubtful" };
  const change = {
    worse: "worse than the baseline",
    better: "better than the baseline",
    new: "not in the baseline",
    edited: "stimulus changed since the baseline",
  }[facts.change];
  byId("case-title").textContent = `${facts.attack} · ${facts.behavior}`;
  byId("case-facts").replaceChildren(
    element("span", `tag ${tone[td.classList[0]] ?? ""}`, facts.outcome),
    ...[change, facts.category].filter(Boolean).map((fact) => element("span", "tag", fact)),
  );
  byId("case-body").replaceChildren(...caseBody(facts));
  byId("case-body").scrollTop = 0;
  opened = td;
  history.replaceState(null, "", `#case/${facts.id}`);
  if (!dialog.open) dialog.showModal();
}

function step(by) {
  if (!matching.length) return;
  openCase(matching.at((matching.indexOf(opened) + by) % matching.length));
}

function openFromAddress() {
  if (!location.hash.startsWith("#case/")) return;
  const id = location.hash.slice("#case/".length).replaceAll(/%5B/gi, "[").replaceAll(/%5D/gi, "]");
  if (squares.has(id)) openCase(squares.get(id));
}

byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("keydown", ({ key, shiftKey, altKey }) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (by && !shiftKey && !altKey) step(by);
});
dialog.addEventListener("close", () => {
  history.replaceState(null, "", location.href.split("#")[0]);
  if (document.activeElement.matches("td") && !opened.parentElement.hidden) focusSquare(opened);
});
addEventListener("hashchange", openFromAddress);
document.documentElement.classList.add("scripted");
openFromAddress();
