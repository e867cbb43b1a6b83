// The theme and the sidebar.
import { on } from "./events.js";

const root = document.documentElement;
const sidebar = document.getElementById("sidebar");
const narrow = matchMedia("(max-width: 900px)");

function remember(name, value) {
  root.dataset[name] = value;
  localStorage.setItem(name, value);
}

function markTheme() {
  for (const button of document.querySelectorAll("[data-set-theme]")) {
    button.setAttribute("aria-pressed", button.dataset.setTheme === root.dataset.theme);
  }
}

on("click", "[data-set-theme]", (button) => {
  remember("theme", button.dataset.setTheme);
  markTheme();
});
markTheme();

on("click", ".workspace", (workspace, { target }) => {
  const toggled = Boolean(target.closest("[data-toggle-sidebar]"));
  sidebar.classList.toggle("open", toggled && narrow.matches);
  if (!toggled) return;
  if (narrow.matches) sidebar.querySelector("a").focus();
  else remember("sidebar", root.dataset.sidebar === "closed" ? "open" : "closed");
});
on("keydown", ".sidebar.open", (_, { key }) => key === "Escape" && sidebar.classList.remove("open"));
