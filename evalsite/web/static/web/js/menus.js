// Menus are native popovers. This places them and adds the arrow keys.
import { on } from "./events.js";

const GAP = 4;
const MARGIN = 8;

function place(menu) {
  const button = document.querySelector(`[popovertarget="${menu.id}"]`);
  if (!button) return;
  const anchor = button.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = menu;
  const left = anchor.left + width < innerWidth - 3 * MARGIN ? anchor.left : anchor.right - width;
  const fitsBelow = anchor.bottom + GAP + height < innerHeight - MARGIN;
  const top = fitsBelow ? anchor.bottom + GAP : anchor.top - GAP - height;
  menu.style.left = `${Math.max(left, MARGIN)}px`;
  menu.style.top = `${Math.max(top, MARGIN)}px`;
}

const openMenu = () => [...document.querySelectorAll(".menu:popover-open")].at(-1);

on("beforetoggle", ".menu", (menu) => requestAnimationFrame(() => place(menu)), { capture: true });
document.addEventListener("scroll", () => openMenu() && place(openMenu()), { capture: true });
on("click", ".menu:not([data-stays-open]) .menu-item", (item) => {
  item.closest(".menu").togglePopover(false);
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const items = step ? [...(openMenu()?.querySelectorAll(".menu-item") ?? [])] : [];
  if (!items.length) return;
  event.preventDefault();
  const index = items.indexOf(document.activeElement);
  items.at((index < 0 ? Math.min(step, 0) : index + step) % items.length).focus();
});
