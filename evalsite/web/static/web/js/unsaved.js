// What was typed into a form is never lost by closing it, leaving its page or swapping it.
// This holds for each form that has {% form_guard %}.
import { ask } from "./dialogs.js";
import { each, on } from "./events.js";
import { isLeaving } from "./requests.js";

const CONTROLS = ":is(input:not([type=hidden], [autocomplete=current-password]), select, textarea)[name]";
const OPENERS = ':is(a, button):is([hx-target="#dialog"], [hx-target="#panel"])';
const RESUME = "open-after-saving";

const formsIn = (root) => [...root.querySelectorAll("form:has([name=once])")];

/** Each control under a key that finds it again in another rendering of its form. */
function controlsOf(form) {
  const counts = {};
  const controls = [...form.querySelectorAll(CONTROLS)];
  return new Map(controls.map((each) => [`${each.name} ${(counts[each.name] = (counts[each.name] ?? 0) + 1)}`, each]));
}

const isBox = (control) => control.type === "checkbox" || control.type === "radio";
const valueOf = (control) => (isBox(control) ? control.checked : control.value);
const valuesOf = (form) => new Map([...controlsOf(form)].map(([key, control]) => [key, valueOf(control)]));

// A form that stores nothing says with `data-unsaved-in` which part is worth asking about.
function contentOf(form) {
  const controls = [...form.querySelectorAll(form.dataset.unsavedIn ?? CONTROLS)];
  return JSON.stringify(controls.map((each) => [each.name, valueOf(each)]));
}

const opened = new WeakMap();
each("form:has([name=once])", (form) => opened.set(form, contentOf(form)));

export function isUnsaved(form) {
  const cameBack = form.querySelector("[data-unsaved]") && !form.dataset.unsavedIn;
  // A dialog that only shows a result has nothing left to send.
  if (cameBack) return [...form.elements].some((each) => each.type === "submit" || each.matches(CONTROLS));
  return opened.has(form) && opened.get(form) !== contentOf(form);
}

const unsavedIn = (root) => formsIn(root).filter(isUnsaved);
const unsavedOnPage = () => unsavedIn(document).filter((form) => !form.closest("dialog"));

// Closing and leaving

async function mayDiscard(form) {
  const detail = form.dataset.unsavedNote ?? "They have not been saved.";
  return (await ask(`Discard your changes? ${detail}`, { yes: "Discard", no: "Keep editing", danger: true })) === "yes";
}

async function closeIfDiscarded(dialog, event) {
  const [form] = unsavedIn(dialog);
  if (!form) return;
  event.preventDefault();
  if (await mayDiscard(form)) dialog.close();
}

// A browser lets only every other Escape be cancelled as `cancel`, but always as a key.
document.addEventListener("keydown", (event) => {
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
  const isTaken = event.defaultPrevented || document.querySelector(".menu:popover-open");
  if (event.key === "Escape" && dialog && !isTaken) closeIfDiscarded(dialog, event);
});
on("cancel", "dialog", (dialog, event) => event.target === dialog && closeIfDiscarded(dialog, event), { capture: true });

let approved = null;
let mayLeave = false;

function clickAgain(element) {
  approved = element; // it stays so, since it may ask a question of its own and click itself again
  element.click();
}

function leavesPage(element, event) {
  if (element.matches("[formaction]")) return true;
  const isElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || element.target || element.download;
  return element.matches('a[href]:not([href^="#"], [hx-get])') && !isElsewhere;
}

/** A dialog works with what is stored, and may reload the page. */
async function saveBefore(opener, form) {
  const question = "Save your changes first? If not, this uses what is saved, and they may be lost.";
  const answer = await ask(question, { yes: "Save and go on", other: "Go on without", no: "Keep editing" });
  if (answer === "other") clickAgain(opener);
  if (answer !== "yes" || !form.reportValidity()) return;
  sessionStorage.setItem(RESUME, opener.getAttribute("hx-get"));
  form.requestSubmit();
}

function clickAfterSaving(element) {
  const goOn = () => setTimeout(() => unsavedIn(document).length || element.click());
  document.addEventListener("htmx:afterRequest", goOn, { once: true });
}

window.addEventListener(
  "click",
  async (event) => {
    const element = event.target.closest?.("a, button");
    if (!element || element === approved || isLeaving()) return;
    const forms = unsavedIn(document);
    if (element.matches("[data-discard], [data-close]:not(dialog *)")) mayLeave = true;
    if (!forms.length || mayLeave || element.matches("[data-saves]")) return;
    const opens = element.matches(`${OPENERS}[hx-get]`) && !element.closest("dialog");
    if (!opens && !leavesPage(element, event)) return;
    event.preventDefault();
    event.stopPropagation();
    // A cell's editor began to save itself when this click took the focus from it.
    if (forms[0].matches("[data-saves-itself].htmx-request")) return clickAfterSaving(element);
    if (opens && !forms[0].matches("[data-saves-itself]")) return saveBefore(element, forms[0]);
    if (!(await mayDiscard(forms[0]))) return;
    mayLeave = true;
    clickAgain(element);
  },
  { capture: true },
);

// Something else, such as a grid's next page, is about to take a form's place.
document.addEventListener("htmx:confirm", async (event) => {
  const { elt, verb, target, issueRequest } = event.detail;
  const isWaiting = (form) => !form.matches(".htmx-request") && form !== elt;
  const dropsValues = verb === "get" && !elt.matches("[hx-include]") && elt !== approved;
  const form = dropsValues && target && unsavedIn(target).find(isWaiting);
  if (!form) return;
  event.preventDefault();
  if (await mayDiscard(form)) issueRequest(true);
});

// A download does not leave the page, so an answer holds only until the user goes on.
for (const type of ["input", "pointerdown", "keydown", "pageshow"]) {
  window.addEventListener(
    type,
    ({ target }) => {
      if (target.closest?.("#confirm")) return;
      mayLeave = false;
      approved = null;
    },
    { capture: true },
  );
}
window.addEventListener("beforeunload", (event) => {
  if (!mayLeave && !isLeaving() && unsavedIn(document).length) event.preventDefault();
});

window.addEventListener("load", () => {
  const address = sessionStorage.getItem(RESUME);
  sessionStorage.removeItem(RESUME);
  if (!address || unsavedOnPage().length) return;
  // Saving may have changed the query of its address.
  const openers = [...document.querySelectorAll(`${OPENERS}[hx-get]`)];
  const find = (start) => openers.find((each) => each.getAttribute("hx-get").startsWith(start));
  (find(address) ?? find(address.split("?")[0]))?.click();
});

// Swapping: a reply knows only what was sent, and can't fill in a file or a password.

const sent = new WeakMap();

document.addEventListener("htmx:beforeRequest", ({ defaultPrevented, detail: { elt, xhr, requestConfig } }) => {
  if (defaultPrevented || !elt.matches("form:has([name=once])")) return;
  sent.set(xhr, valuesOf(elt));
  // Rows that are being moved won't be where their keys say, so they take no typing meanwhile.
  if (!/(^|:)(up|down|delete):/.test(requestConfig.formData.get("step") ?? "")) return;
  elt.inert = true;
  xhr.addEventListener("loadend", () => (elt.inert = false));
});

function carry(old, fresh) {
  if (old.type === "file") fresh.files = old.files;
  else if (isBox(old)) fresh.checked = old.checked;
  else fresh.value = old.value;
  fresh.dispatchEvent(new Event("input", { bubbles: true }));
  if (!fresh.closest("[data-submit-on-change]")) fresh.dispatchEvent(new Event("change", { bubbles: true }));
}

document.addEventListener("htmx:beforeSwap", ({ detail: { xhr, requestConfig, shouldSwap } }) => {
  const before = sent.get(xhr);
  if (!before || !shouldSwap) return;
  const form = requestConfig.elt;
  const address = form.getAttribute("hx-post");
  const controls = controlsOf(form);
  const focused = document.activeElement;
  const wasOpen = [...form.querySelectorAll("details")].map((each) => each.open);
  const restore = () => {
    const freshForm = formsIn(document).findLast((each) => each.getAttribute("hx-post") === address);
    if (!freshForm) return;
    freshForm.querySelectorAll("details").forEach((each, index) => (each.open ||= wasOpen[index]));
    for (const [key, fresh] of controlsOf(freshForm)) {
      const old = controls.get(key);
      if (!old || old === fresh) continue;
      const isNewer = valueOf(old) !== before.get(key);
      if (isNewer || (old.matches("[data-carry]") && old.value)) carry(old, fresh);
      if (!isNewer || old !== focused) continue;
      fresh.focus();
      if (old.selectionStart != null) fresh.setSelectionRange(old.selectionStart, old.selectionEnd);
    }
  };
  xhr.addEventListener("loadend", restore);
});
