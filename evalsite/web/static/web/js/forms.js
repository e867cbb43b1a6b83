// Small behaviours that templates ask for with data attributes.
import { each, on } from "./events.js";
import { toast } from "./toasts.js";

on("change", "[data-submit-on-change]", (element, { target }) => target.form.requestSubmit());

on("click", "[data-copy]", async (button) => {
  const text = button.dataset.copy || button.parentElement.querySelector("pre").textContent;
  try {
    await navigator.clipboard.writeText(text);
    toast("success", "Copied.");
  } catch {
    toast("warning", "The browser didn't allow copying. Select the text and copy it.");
  }
});

// data-show-when="kind=model,agent" shows an element only while that field has such a value.
each("[data-show-when]", (element) => {
  const [name, values] = element.dataset.showWhen.split("=");
  const form = element.closest("form");
  const update = () => {
    element.hidden = !values.split(",").includes(new FormData(form).get(name) ?? "");
  };
  form.addEventListener("change", update);
  update();
});

// Tabs within a page: each role="tab" button names its panel in aria-controls.
on("click", "[role=tab][aria-controls]", (chosen) => {
  for (const tab of chosen.closest("[role=tablist]").querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === chosen);
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
});
