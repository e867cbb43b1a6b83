// The forms of metrics, evaluators and score settings.
import { each, on } from "../web/js/events.js";

const announce = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

on("click", "[data-add-row]", (button) => {
  const template = button.closest("[data-rows]").querySelector("template");
  const row = template.content.firstElementChild.cloneNode(true);
  template.before(row);
  row.firstElementChild.focus();
});

on("click", "[data-remove-row]", (button) => {
  const rows = button.closest("[data-rows]");
  button.closest("[data-row]").remove();
  rows.querySelector("[data-add-row]").focus();
  announce(rows);
});

// Changing an input's source clears its previous value.
on("change", ".metric-input [role=radiogroup]", (group) => {
  const controls = "[data-show-when] :is(input, select, textarea)[name]";
  for (const control of group.closest(".metric-input").querySelectorAll(controls)) {
    if (control.type === "checkbox") control.checked = false;
    else control.value = "";
    announce(control);
  }
});

on("click", "[data-fullscreen]", (button) => {
  if (document.fullscreenElement) document.exitFullscreen();
  else button.closest(".schema-view").requestFullscreen();
});

// The server says, as the form is edited, whether it can be finished.
each("[data-ready]", (verdict) => {
  document.getElementById("finish").disabled = verdict.dataset.ready !== "yes";
});

// Pass criteria offer the fields of the answer's schema.
on("focusin", "[list=answer-fields]", (input) => {
  try {
    const { properties = {} } = JSON.parse(input.form.elements.schema.value);
    input.list.replaceChildren(...Object.keys(properties).map((name) => new Option(name)));
  } catch {
    input.list.replaceChildren();
  }
});
