// The Method tab: lists of rows, problems marked in the editors, and columns' live values.
import { each, on } from "../web/js/events.js";
import { isUnsaved } from "../web/js/unsaved.js";
import { lastReply } from "./replies.js";

const form = document.getElementById("request-form");
const unsaved = document.getElementById("unsaved");
const TYPING_PAUSE_MS = 150;

function edited() {
  if (!unsaved) return;
  unsaved.hidden = !isUnsaved(form);
  htmx.trigger("#review", "edited");
}

on("click", "[data-add-row]", (button) => {
  const template = button.closest("[data-rows]").querySelector("template");
  const row = template.content.firstElementChild.cloneNode(true);
  template.before(row);
  htmx.trigger(row, "htmx:load");
  row.querySelector("input").focus();
});
on("click", "[data-remove-row]", (button) => {
  button.closest("[data-row]").remove();
  edited();
});
form.addEventListener("input", edited);

// A kind of body that the user has not written themselves follows the message that they type.
const examples = new Map();
const cameBack = form.querySelector("[data-unsaved]") && form.elements.kind?.value;

on("change", "#request-form [name=kind]", () => unsaved && htmx.trigger("#review", "switched"));
each("[data-example-for]", ({ dataset: { exampleFor: name, text } }) => {
  const textarea = form.elements[name];
  const isOwn = name === cameBack || textarea.value !== (examples.get(name) ?? textarea.defaultValue);
  if (isOwn || textarea.value === text) return;
  examples.set(name, text);
  textarea.value = text;
  textarea.dispatchEvent(new Event("input"));
});

function markProblems() {
  for (const textarea of form.querySelectorAll("[data-template] textarea[data-editor]")) {
    const items = document.querySelectorAll(`#problems [data-field="${textarea.name}"]`);
    const notes = [...items].map((item) => ({
      row: item.dataset.line - 1,
      type: "error",
      text: item.querySelector("span").textContent,
    }));
    textarea.nextElementSibling?.env?.editor.session.setAnnotations(notes);
  }
}
document.addEventListener("htmx:afterRequest", ({ target }) => target.id === "review" && markProblems());

const pending = new WeakMap();

async function showValue(row) {
  const body = new FormData();
  body.set("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  body.set("expression", row.querySelector("[name=column_expression]").value);
  body.set("type", row.querySelector("[name=column_type]").value);
  body.set("reply", new Blob([lastReply(form.dataset.reply)]));
  const asked = pending.get(row);
  const response = await fetch(form.dataset.columnUrl, { method: "POST", body });
  const markup = response.ok && !response.redirected ? await response.text() : "";
  if (pending.get(row) === asked) row.querySelector("output").innerHTML = markup;
}

function scheduleValue(row) {
  clearTimeout(pending.get(row));
  if (form.dataset.columnUrl) pending.set(row, setTimeout(showValue, TYPING_PAUSE_MS, row));
}

on("input", "[data-column]", scheduleValue);
each("[data-column]", (row) => lastReply(form.dataset.reply) && scheduleValue(row));
document.addEventListener("reply-kept", () => form.querySelectorAll("[data-column]").forEach(scheduleValue));
