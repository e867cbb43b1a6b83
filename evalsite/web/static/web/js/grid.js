// Selecting and opening rows, and keeping a grid's state in the address.
import { on } from "./events.js";

const boxesOf = (grid) => [...grid.querySelectorAll("[name=selected]")];

function showSelection(grid) {
  const boxes = boxesOf(grid);
  const count = boxes.filter((box) => box.checked).length;
  const wholePage = grid.querySelector("[data-select-page]");
  const everything = grid.querySelector("[name=select_all]");
  wholePage.checked = count === boxes.length;
  wholePage.indeterminate = count > 0 && !wholePage.checked;
  if (everything && !wholePage.checked) everything.checked = false;
  const total = everything?.checked ? Number(everything.value) : count;
  grid.querySelector("[data-selected-count]").textContent = total.toLocaleString("en");
  grid.querySelector(".bulk-bar").hidden = count === 0;
}

on("change", ".grid :is([data-select-page], [name=select_all], [name=selected])", (box) => {
  const grid = box.closest(".grid");
  if (box.name !== "selected") for (const each of boxesOf(grid)) each.checked = box.checked;
  showSelection(grid);
});

on("click", "tr:has(.row-link)", (row, event) => {
  const ownBehaviour = "a, button, input, select, textarea, label, summary, .select, .menu, [hx-get]";
  const control = event.target.closest(ownBehaviour);
  if ((control && row.contains(control)) || String(getSelection())) return;
  const link = row.querySelector(".row-link");
  if ((event.ctrlKey || event.metaKey) && link.href) open(link.href);
  else link.click();
});

on("htmx:configRequest", "form[data-grid-control]", (form, { detail }) => {
  for (const [name, value] of [...detail.formData]) {
    if (value === "") detail.formData.delete(name);
  }
});

// A grid in a dialog has an address of its own, which is not the page's.
on("htmx:beforeOnLoad", "[data-grid-control]", (control, { detail: { xhr } }) => {
  const url = new URL(xhr.responseURL);
  if (xhr.status === 200 && url.pathname === location.pathname) history.replaceState(null, "", url);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  const search = (document.querySelector("dialog[open]") ?? document).querySelector("[type=search]");
  if (!search) return;
  event.preventDefault();
  search.focus();
});
