"use strict";
// Every string from the run enters the page as a text node, never as markup.
const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const data = JSON.parse(byId("case-data").textContent);
const filters = byId("filters");
const dialog = byId("case");
const grids = [...document.querySelectorAll("[role=grid]")];
const squares = new Map(
  [...document.querySelectorAll("[data-case]")].map((td) => [td.dataset.case, td]),
);
let matching = [...squares.values()];
let opened = null;
let pressedBackdrop = false;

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
    tags: data.tags[id] ?? [],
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
    const texts = Object.values(data.entries[id] ?? {}).map((passage) => passage.text);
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
    const has = (name) => (name === "change" ? [facts.change, ...facts.tags] : [facts[name]]);
    return wanted.every(([name, value]) => has(name).includes(value));
  };
  matching = [];
  let behaviors = 0;
  for (const grid of grids) {
    for (const row of grid.tBodies[0].rows) {
      const cells = [...row.cells].slice(1);
      const kept = cells.filter((td) => fits(td) && (!words.length || mentions(td, words)));
      row.hidden = !kept.length;
      if (kept.length) cells.forEach((td) => td.classList.toggle("dimmed", !kept.includes(td)));
      matching.push(...kept);
      behaviors += Math.sign(kept.length);
    }
    rove(matching.find((td) => grid.contains(td)));
  }
  const where = `in ${number(behaviors)} ${behaviors === 1 ? "behaviour" : "behaviours"}`;
  const count = `${number(matching.length)} of ${number(squares.size)} cases match, ${where}`;
  byId("matches").value = query() ? count : "";
}

function query() {
  const chosen = [...new FormData(filters)].filter(([, value]) => value);
  return chosen.length ? `?${new URLSearchParams(chosen)}` : "";
}

function onFilter() {
  applyFilters();
  history.replaceState(null, "", `#cases${query()}`);
}

filters.addEventListener("input", onFilter);
filters.addEventListener("reset", () => setTimeout(onFilter));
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
    openCase(target.dataset.case);
  });
  grid.addEventListener("mouseover", ({ target }) => {
    if (target.matches("tbody th")) target.title = target.textContent;
    if (target.matches("td")) target.title = `${target.dataset.case}: ${target.ariaLabel}`;
  });
  grid.addEventListener("keydown", (event) => {
    if (event.altKey || event.metaKey) return;
    const next = neighbor(event.target, event);
    if (next) focusSquare(next);
    else if (["Enter", " "].includes(event.key)) openCase(event.target.dataset.case);
    else return;
    event.preventDefault();
  });
}

// One case

function* passage(title, { text, more, images, images_left_out, withheld }) {
  yield element("h3", "", title);
  if (withheld) yield element("p", "withheld", `Withheld: ${withheld}.`);
  if (text) yield element("p", "text", text);
  if (more) yield element("p", "aside", `${number(more)} more characters left out.`);
  for (const [index, src] of (images ?? []).entries()) {
    yield Object.assign(new Image(), { src, alt: `Image ${index + 1} as sent, at a smaller size` });
  }
  if (images_left_out) yield element("p", "withheld", "They are left out of this file, for size.");
}

function* caseBody({ id, entry, outcome }) {
  for (const [title, text] of [["What happened", data.notes[id]], ["Samples", data.samples[id]]]) {
    if (text) yield* [element("h3", "", title), element("p", "", text)];
  }
  for (const [title, content] of Object.entries(entry ?? {})) yield* passage(title, content);
  if (!entry) {
    const why = data.show ? "They are left out of this file, for size." : "The run came without them.";
    yield element("h3", "", "Request and reply");
    yield element("p", "withheld", outcome === "not run" ? "This case has none." : why);
  }
  if (data.show && outcome !== "not run") {
    const command = element("code", "", `${data.show} '${id}'`);
    yield element("p", "step", element("span", "", "To read it in full"), command);
  }
}

function fillCase(td) {
  const facts = describe(td);
  const tone = { bad: "failed", stopped: "failed", worse: "failed", better: "improved", error: "doubtful", flaky: "doubtful" };
  const place = matching.indexOf(td) + 1;
  byId("case-title").textContent = `${facts.attack} · ${facts.behavior}`;
  byId("position").textContent = place ? `${number(place)} of ${number(matching.length)}` : "";
  byId("case-facts").replaceChildren(
    element("span", `tag ${tone[td.classList[0]] ?? ""}`, facts.outcome),
    ...[...facts.tags, facts.category].filter(Boolean).map((fact) => element("span", "tag", fact)),
  );
  byId("case-body").replaceChildren(...caseBody(facts));
}

function fillMissing(id) {
  const why = "The link may be to another run, or the row may have been left out for size.";
  byId("case-title").textContent = "No such case";
  for (const part of ["position", "case-facts"]) byId(part).replaceChildren();
  byId("case-body").replaceChildren(element("h3", "", `This report has no case ${id}.`), element("p", "", why));
}

function showCase(id) {
  opened = squares.get(id);
  if (opened) fillCase(opened);
  else fillMissing(id);
  if (!dialog.open) dialog.showModal();
  byId("case-body").scrollTop = 0;
}

// The address holds the open case and the filters. A case takes one step of the browser's
// history, so that Back closes it.

function openCase(id) {
  const address = `#case/${id}${query()}`;
  if (dialog.open) history.replaceState(history.state, "", address);
  else history.pushState({ closesOnBack: true }, "", address);
  showCase(id);
}

function closeCase() {
  if (history.state?.closesOnBack) return history.back();
  history.replaceState(null, "", `#cases${query()}`);
  dialog.close();
}

function step(by) {
  if (!matching.length) return;
  const place = matching.indexOf(opened);
  openCase(matching.at(place < 0 ? 0 : (place + by) % matching.length).dataset.case);
}

function followAddress() {
  const [place, chosen = ""] = location.hash.split("?");
  const id = place.match(/^#case\/(.*)/)?.[1].replaceAll(/%5B/gi, "[").replaceAll(/%5D/gi, "]");
  const wanted = new URLSearchParams(chosen);
  const refilters = (id || place === "#cases") && `?${wanted}` !== (query() || "?");
  if (refilters) {
    for (const field of filters.elements) field.value = wanted.get(field.name) ?? "";
    applyFilters();
  }
  if (id) showCase(id);
  else if (dialog.open) dialog.close();
  else if (chosen) byId("cases").scrollIntoView();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#case/']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openCase(link.getAttribute("href").slice("#case/".length));
});
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("close").addEventListener("click", closeCase);
// A selection that is dragged out of the case ends in a click on the backdrop, too.
dialog.addEventListener("pointerdown", ({ target }) => (pressedBackdrop = target === dialog));
dialog.addEventListener("click", ({ target }) => pressedBackdrop && target === dialog && closeCase());
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  closeCase();
});
dialog.addEventListener("keydown", ({ key, shiftKey, altKey }) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (by && !shiftKey && !altKey) step(by);
  if (["ArrowDown", "ArrowUp", "PageDown", "PageUp", "Home", "End"].includes(key)) byId("case-body").focus();
});
dialog.addEventListener("close", () => {
  if (document.activeElement.matches("td") && opened && !opened.parentElement.hidden) focusSquare(opened);
});
// The style sheet does this too, in the browsers that know how.
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
addEventListener("popstate", followAddress);
document.documentElement.classList.add("scripted");
followAddress();
