// Editing cells in place, the field filter, and choosing a file to import.
import { each, on } from "../web/js/events.js";
import { isLeaving } from "../web/js/requests.js";
import { toast } from "../web/js/toasts.js";

const isEditing = () => document.querySelector(".cell-editor, .cell.htmx-request");
let isStale = false;

// Validity and inclusion follow an edit, but the grid never reloads under an open editor.
function refreshWhenIdle() {
  if (isStale && !isEditing() && !isLeaving()) htmx.trigger("#case-refresh", "refresh");
}

document.addEventListener("cases-changed", () => {
  isStale = true;
  refreshWhenIdle();
});
on("htmx:configRequest", "#case-refresh", (_, { detail }) => (detail.path = location.href));
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig?.elt.id !== "case-refresh") return;
  isStale = Boolean(isEditing() || document.querySelector(".grid [name=selected]:checked"));
  if (isStale) detail.shouldSwap = false;
});

const inputOf = (form) => form.querySelector("textarea, select, input:not([type=hidden])");

function cancel(form, { refocus }) {
  if (form.dataset.closing) return;
  form.dataset.closing = "true";
  const button = form.querySelector("template").content.firstElementChild;
  form.replaceWith(button);
  htmx.process(button);
  if (refocus) button.focus();
  isStale ||= Boolean(form.querySelector(".stale"));
  refreshWhenIdle();
}

function finish(form, { refocus }) {
  if (form.dataset.closing) return;
  const isRefused = form.querySelector(".field-error, .stale");
  if (inputOf(form).value === form.dataset.opened && !isRefused) return cancel(form, { refocus });
  form.dataset.closing = "true";
  const { id } = form.querySelector("template").content.firstElementChild;
  const focus = () => document.getElementById(id)?.focus();
  if (refocus) document.addEventListener("htmx:afterSwap", focus, { once: true });
  form.requestSubmit();
}

each(".cell-editor", (form) => {
  const input = inputOf(form);
  form.dataset.opened = input.value;
  input.focus();
  input.select?.();
});
on("keydown", ".cell-editor", (form, event) => {
  const saves = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (!saves && event.key !== "Escape") return;
  event.preventDefault();
  (saves ? finish : cancel)(form, { refocus: true });
});
on("focusout", ".cell-editor", (form) => {
  // Only Enter overrules someone else's edit.
  if (document.hasFocus() && !form.querySelector(".stale")) finish(form, { refocus: false });
});
on("change", ".cell-editor select", (select) => finish(select.form, { refocus: true }));
on("htmx:afterRequest", ".cell-editor", (form) => delete form.dataset.closing);

// After Add, the address names the new row.
const added = /^#case-\d+$/.test(location.hash) && document.querySelector(location.hash);
if (added) {
  added.classList.add("added");
  added.scrollIntoView({ block: "center" });
  added.querySelector(".cell")?.focus({ preventScroll: true });
  history.replaceState(null, "", location.pathname + location.search);
}

// Offer only the tests that suit the chosen field.
each("select[data-operators]", (field) => {
  const [test, value] = ["op", "value"].map((name) => field.form.elements[field.name.replace(/field$/, name)]);
  const update = () => {
    const suitable = JSON.parse(field.dataset.operators)[field.value] ?? [];
    for (const option of test.options) option.hidden = option.disabled = !suitable.includes(option.value);
    if (!suitable.includes(test.value)) test.value = suitable[0] ?? "";
    test.closest(".field").hidden = !field.value;
    value.closest(".field").hidden = !field.value || test.value.endsWith("empty");
    value.placeholder = /^(not_)?in$/.test(test.value) ? "Separated by commas" : "";
  };
  for (const select of [field, test]) select.addEventListener("input", update);
  field.addEventListener("input", () => (test.value = "", update()));
  update();
});

// A file that is too large is refused before it is sent.
on(
  "change",
  "input[data-max-bytes]",
  (input, event) => {
    if (!(input.files[0]?.size > Number(input.dataset.maxBytes))) return;
    toast("error", `${input.files[0].name} is over the limit of ${input.dataset.limit}.`);
    input.value = "";
    event.stopPropagation();
  },
  { capture: true },
);
