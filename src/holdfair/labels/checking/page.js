"use strict";
// The user's data only ever reaches the page as text, through textContent and value.
const $ = (id) => document.getElementById(id);
const plan = JSON.parse($("plan").textContent);
const [[rowColumn, rowNumbers], [idColumn, ids], , [roundColumn, rounds]] = plan.design;
const size = ids.length;
const names = new Map([...plan.classes, [plan.cannotTell, "Cannot tell"]]);
const hasSearch = plan.classes.length > 9;
const storageKey = `holdfair-checks-1-${plan.key}`;

// `rows` maps a position to its {answer, note, by}. `filed` is `rows` as of the last saved file.
const blank = () => ({ at: 0, name: "", rows: {}, filed: {}, history: [] });
let state = blank();
let isStored = true;

function restore() {
  try {
    state = JSON.parse(localStorage.getItem(storageKey)) ?? blank();
  } catch {
    isStored = false;
  }
}

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(state));
    isStored = true;
  } catch {
    isStored = false;
  }
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const positions = [...ids.keys()];
const answerAt = (at) => state.rows[at]?.answer ?? "";
const firstOpen = (from = 0) => positions.find((at) => at >= from && !answerAt(at)) ?? size;
const differ = (a, b) => ["answer", "note"].some((part) => (a?.[part] ?? "") !== (b?.[part] ?? ""));
const unsaved = () => positions.filter((at) => differ(state.rows[at], state.filed[at])).length;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function say(text) {
  $("message").textContent = text;
  $("message").hidden = !text;
  if (text) scrollTo(0, 0);
}

// Drawing

function drawStatus() {
  const done = positions.filter(answerAt).length, waiting = unsaved();
  $("count").textContent = `${done.toLocaleString("en")} of ${size.toLocaleString("en")} checked`;
  Object.assign($("progress"), { max: size, value: done });
  const kept = isStored ? "Kept in this browser only." : "This browser cannot keep them: save now.";
  $("kept").textContent = waiting ? `${counted(waiting, "answer")} not yet in a file. ${kept}`
    : done ? "Every answer is in the file that you last saved or loaded." : "Nothing to save yet.";
  $("kept").classList.toggle("unsaved", waiting > 0);
  $("save").classList.toggle("urgent", waiting > 0);
  $("undo").disabled = !state.history.length;
  $("summary").textContent = done === size ? "Every row is checked. Thank you."
    : `That was the last row. You skipped ${counted(size - done, "row")}.`;
  $("next-step").textContent = waiting || !done ? "Save the file, and send it back."
    : "Send back the saved file. It is with your browser's downloads.";
  $("skipped").hidden = done === size;
}

function drawRow(at) {
  $("place").textContent = `Row ${(at + 1).toLocaleString("en")}`;
  $("id").textContent = plan.showsIds ? `${idColumn}: ${ids[at]}` : "";
  $("image").hidden = !plan.images.length;
  if (plan.images.length) $("image").src = plan.images[at];
  $("fields").replaceChildren();
  for (const [name, values] of plan.fields) {
    if (name === plan.text) {
      Object.assign($("text"), { hidden: false, textContent: values[at] });
      continue;
    }
    const field = $("fields").appendChild(element("div", ""));
    field.dir = "auto";
    field.append(element("dt", name.replaceAll("_", " ")), element("dd", ""));
    field.lastChild.append(element("bdi", values[at]));
    field.classList.toggle("long", values[at].length > 60);
  }
  for (const button of [...$("classes").children, $("unsure")])
    button.setAttribute("aria-pressed", button.value === answerAt(at));
  $("note").value = state.rows[at]?.note ?? "";
  $("note").hidden = !$("note").value;
  $("next").firstChild.textContent = answerAt(at) ? "Next" : "Skip";
  $("search").value = "";
  filter();
}

function draw() {
  const isEnd = state.at >= size;
  $("work").hidden = $("next").disabled = isEnd;
  $("end").hidden = !isEnd;
  $("back").disabled = !state.at;
  $("name").value = state.name;
  if (!isEnd) drawRow(state.at);
  drawStatus();
}

// The classes that fit the search. Enter takes the best fit, which is outlined.
function filter() {
  const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();
  const wanted = fold($("search").value.trim());
  let best = null, bestRank = 0;
  for (const button of $("classes").children) {
    const name = fold(names.get(button.value));
    const rank = name.includes(wanted) + name.startsWith(wanted) + (name === wanted);
    button.hidden = !rank;
    button.classList.remove("first");
    if (wanted && rank > bestRank) [best, bestRank] = [button, rank];
  }
  best?.classList.add("first");
  best?.scrollIntoView({ block: "nearest" });
}

// Checking

function go(at, last = "") {
  state.at = Math.min(Math.max(at, 0), size);
  $("last").textContent = last;
  document.activeElement.blur();  // or Enter would press the same button for the next row
  say("");
  store();
  draw();
  const top = $("work").getBoundingClientRect().top - document.querySelector("header").offsetHeight;
  if (top < 0) scrollBy(0, top - 8);
}

// Replace some rows' entries, in one step that can be undone.
function change(entries) {
  const before = Object.keys(entries).map((at) => [at, state.rows[at] ?? {}]);
  state.history = [...state.history.slice(-199), { at: state.at, rows: Object.fromEntries(before) }];
  Object.assign(state.rows, entries);
}

function answer(value) {
  const { at } = state;
  if (at >= size) return;
  // On a phone, instructions that have been read would push each row out of sight.
  if (!state.history.length && innerWidth < 768) $("instructions")?.removeAttribute("open");
  change({ [at]: { note: state.rows[at]?.note, answer: value } });
  go(firstOpen(at + 1), `Row ${at + 1}: \u2068${names.get(value)}\u2069`);
}

function undo() {
  const step = state.history.pop();
  if (!step) return;
  Object.assign(state.rows, step.rows);
  go(step.at, "Undone.");
}

function openNote() {
  $("note").hidden = false;
  $("note").focus();
}

// Files

// A quote in front keeps a spreadsheet from running text as a formula. holdfair ignores it.
const inert = (text) => (/^[=+\-@]/.test(text) && !/^-?[\d.]+$/.test(text) ? `'${text}` : text);
const quoted = (text) => `"${inert(text).replaceAll('"', '""')}"`;

function save() {
  const { answer, note, by } = plan.columns;
  const lines = [[...plan.design.map(([name]) => name), answer, note, by]];
  for (const at of positions) {
    const row = state.rows[at] ?? {}, who = row.answer ? row.by || state.name : "";
    lines.push([...plan.design.map(([, values]) => values[at]), row.answer ?? "", row.note ?? "", who]);
  }
  const text = lines.map((line) => line.map(quoted).join(",") + "\r\n").join("");
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = [plan.title, "answers", state.name.trim()].filter(Boolean).join("-") + ".csv";
  link.click();
  state.filed = structuredClone(state.rows);
  $("last").textContent = `Saved as ${link.download}, with your downloads.`;
  store();
  drawStatus();
}

// A spreadsheet may have saved the file again, with its own separator.
function parse(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ",", lines = [[]];
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  for (const [, inQuotes, bare, end] of text.matchAll(cell)) {
    lines.at(-1).push((inQuotes?.replaceAll('""', '"') ?? bare).replace(/^'(?=[=+\-@])/, ""));
    if (end !== separator) lines.push([]);
  }
  const [header = [], ...rows] = lines.filter((line) => line.some(Boolean));
  return rows.map((row) => new Map(header.map((name, place) => [name, row[place] ?? ""])));
}

function load(text) {
  const places = new Map(rowNumbers.map((number, at) => [number, at])), loaded = {};
  const lines = parse(text), { answer, note, by } = plan.columns;
  const isOurs = (line, at = places.get(line.get(rowColumn))) => at !== undefined && line.has(by)
    && line.get(idColumn) === ids[at] && line.get(roundColumn) === rounds[at];
  if (!lines.length || !lines.every((line) => isOurs(line)))
    return say("That file was not saved by this page, or its ids were changed. Nothing was loaded.");
  for (const line of lines) {
    const at = places.get(line.get(rowColumn)), value = line.get(answer) ?? "";
    if (value && !names.has(value))
      return say(`That file answers row ${at + 1} with “${value}”, which is no class. Nothing was loaded.`);
    if (value || line.get(note)) loaded[at] = { answer: value, note: line.get(note), by: line.get(by) };
  }
  // Whatever is already here stands, so that loading an old file can lose nothing.
  const merged = Object.entries(loaded).map(([at, row]) => {
    const own = state.rows[at] ?? {};
    return [at, { ...(own.answer ? own : row), note: own.note || row.note }];
  });
  const clashes = merged.filter(([at, row]) => loaded[at].answer && row.answer !== loaded[at].answer);
  change(Object.fromEntries(merged));
  for (const [at, row] of Object.entries(loaded))
    if (!differ(row, state.rows[at])) state.filed[at] = row;
  go(firstOpen(), `Loaded ${counted(merged.length, "answer")}.`);
  if (clashes.length)
    say(`The file differs from this page in ${counted(clashes.length, "row")}. This page's answers were kept.`);
}

function clear() {
  if (unsaved()) return say("Some answers are not yet in a file. Save the file first.");
  if (!confirm("Clear this browser's answers? Load your saved file to get them back.")) return;
  state = blank();
  go(0, "Cleared.");
}

// Controls

// Classes that are digits are their own keys.
const areDigits = plan.classes.every(([, name]) => /^\d$/.test(name));
const keys = new Map([
  ["?", () => answer(plan.cannotTell)],
  ["/", openNote],
  ["ArrowLeft", () => go(state.at - 1)],
  ["ArrowRight", () => go(state.at + 1)],
]);
if (hasSearch) plan.classes.sort(([, a], [, b]) => a.localeCompare(b, undefined, { numeric: true }));
plan.classes.forEach(([value, name], place) => {
  const button = Object.assign(element("button", ""), { type: "button", value });
  button.append(element("bdi", name));
  if (areDigits || !hasSearch) {
    const key = areDigits ? name : String(place + 1);
    button.append(element("kbd", key));
    keys.set(key, () => answer(value));
  }
  $("classes").append(button);
});
$("unsure").value = plan.cannotTell;
$("search").hidden = !hasSearch || areDigits;
$("classes").classList.toggle("many", hasSearch);
$("fields").classList.toggle("many", plan.fields.length > 10);

// The second half of a double click would answer a row that nobody has seen.
for (const button of [...$("classes").children, $("unsure")])
  button.onclick = (event) => event.detail > 1 || answer(button.value);
$("back").onclick = keys.get("ArrowLeft");
$("next").onclick = keys.get("ArrowRight");
$("undo").onclick = undo;
$("save").onclick = $("finish").onclick = save;
$("skipped").onclick = () => go(firstOpen());
$("add-note").onclick = openNote;
$("clear").onclick = clear;
$("load").onclick = () => $("file").click();
$("image").onclick = () => $("image").classList.toggle("large");
$("search").oninput = filter;
$("file").onchange = async ({ target }) => {
  if (target.files.length) load(await target.files[0].text());
  target.value = "";
};
$("note").oninput = ({ target }) => {
  state.rows[state.at] = { ...state.rows[state.at], note: target.value };
  store();
  drawStatus();
};
$("name").oninput = ({ target }) => {
  state.name = target.value;
  store();
};

addEventListener("keydown", (event) => {
  const { key, target } = event, isSearch = target === $("search");
  const isTyping = target instanceof HTMLInputElement && !(isSearch && !target.value);
  const hasCommand = (event.ctrlKey && !event.altKey) || event.metaKey;
  let action;
  if (event.isComposing) return;
  if (hasCommand) action = { s: save, z: !isTyping && undo }[key.toLowerCase()];
  else if (key === "Escape") action = () => (target.blur(), $("image").classList.remove("large"));
  else if (key === "Enter" && isSearch) action = () => document.querySelector(".first")?.click();
  else if (key === "Enter" && isTyping) action = () => target.blur();
  else if (!isTyping && !event.altKey) {
    action = keys.get(key);
    if (!action && /^\S$/u.test(key)) $("search").focus();
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("Arrow")) action();  // a held key must not answer many rows
});

// Another tab with this page must not write over what this one has.
addEventListener("storage", (event) => event.key === storageKey && (restore(), draw()));
addEventListener("beforeunload", (event) => !isStored && unsaved() && event.preventDefault());
restore();
draw();
