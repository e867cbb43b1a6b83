// Asks for the playground's replies a few at a time, and keeps each column's means.
import { each } from "../web/js/events.js";

// Each holds a thread of the server, and a browser's other requests need a connection too.
const AT_ONCE = 3;

function showMeans(table) {
  [...table.tFoot.rows[0].cells].slice(1).forEach((foot, index) => {
    const values = new Map();
    for (const row of table.tBodies[0].rows) {
      for (const { dataset } of row.cells[index + 1].querySelectorAll("[data-output]")) {
        values.set(dataset.output, [...(values.get(dataset.output) ?? []), Number(dataset.value)]);
      }
    }
    const mean = (numbers) => numbers.reduce((sum, value) => sum + value) / numbers.length;
    foot.textContent = [...values].map(([name, numbers]) => `${name} ${mean(numbers).toFixed(2)}`).join(" · ");
  });
}

each("table.tried", (table) => {
  const waiting = [...table.querySelectorAll(".waiting")];
  const askNext = () => {
    showMeans(table);
    const cell = table.isConnected && waiting.shift();
    if (!cell) return;
    cell.addEventListener("htmx:beforeRequest", ({ detail: { xhr } }) => {
      xhr.addEventListener("loadend", () => {
        if (cell.isConnected) cell.textContent = "No reply. Try again.";
        setTimeout(askNext);
      });
    });
    htmx.process(cell);
    htmx.trigger(cell, "ask");
  };
  for (let lane = 0; lane < AT_ONCE; lane += 1) setTimeout(askNext);
});
