// Keeps the last reply of Try Out in this browser tab, so that the server stores nothing.
import { each } from "../web/js/events.js";

const kept = new Map();

export function lastReply(key) {
  return kept.get(key) ?? sessionStorage.getItem(`reply:${key}`) ?? "";
}

each("input[data-keep-reply]", ({ dataset: { keepReply: key }, value }) => {
  kept.set(key, value);
  try {
    sessionStorage.setItem(`reply:${key}`, value);
  } catch {
    sessionStorage.removeItem(`reply:${key}`); // too large: it lasts as long as this page
  }
  document.dispatchEvent(new Event("reply-kept"));
});
