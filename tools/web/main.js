// Shows the view that the address names, and starts asking the server.
import { showChat } from "./chat.js";
import { $, setText } from "./dom.js";
import { showPager } from "./pager.js";
import { onStatus, poll } from "./status.js";

function showView() {
  const shown = location.hash === "#pager" ? "#pager" : "#chat";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === shown ? "page" : null;
    $(link.hash).hidden = link.hash !== shown;
  }
  if (shown === "#chat") showChat();
  else showPager();
}

onStatus((status) => {
  if (!status?.model) return;
  setText($("#model"), status.model);
  document.title = `${status.model} · sluice`;
});
addEventListener("hashchange", showView);
showView();
poll();
