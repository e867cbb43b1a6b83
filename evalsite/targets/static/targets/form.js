// Choosing one of a server's models fills the form in.
import { on } from "../web/js/events.js";

on("change", "select[data-fills-form]", (select) => {
  for (const [name, value] of Object.entries(JSON.parse(select.value || "{}"))) {
    const field = select.form.elements[name];
    field.value = value;
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }
});
