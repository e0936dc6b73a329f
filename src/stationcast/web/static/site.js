// Progressive enhancement: default time zone, file drop, refresh progress and periodic reload.

const timezoneInput = document.querySelector("input[name=timezone]");
if (timezoneInput && !timezoneInput.value) {
  timezoneInput.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}

for (const dropZone of document.querySelectorAll(".drop-zone")) {
  dropZone.addEventListener("dragover", (event) => event.preventDefault());
  dropZone.addEventListener("drop", (event) => {
    event.preventDefault();
    dropZone.querySelector("input").files = event.dataTransfer.files;
  });
}

async function pollProgress(notice) {
  try {
    const { busy, message } = await (await fetch(notice.dataset.progress)).json();
    if (!busy) return location.reload();
    notice.querySelector("span").textContent = message;
  } catch {
    notice.querySelector("span").textContent = "Waiting for the server";
  }
  setTimeout(pollProgress, 1000, notice);
}
const progressNotice = document.querySelector("[data-progress]");
if (progressNotice) pollProgress(progressNotice);

// A phone suspends timers while it sleeps, so also check the page's age when it becomes visible.
const loadTime = Date.now();
async function reloadIfStale() {
  const isStale = Date.now() - loadTime > 1000 * document.body.dataset.reload;
  if (!isStale || document.hidden || document.querySelector("details[open]")) return;
  const response = await fetch("/static/icon.svg", { cache: "no-store" }).catch(() => null);
  if (response) return location.reload();
  if (document.querySelector(".offline")) return;
  const notice = document.createElement("p");
  notice.className = "notice error offline";
  notice.textContent = "The server cannot be reached, so this page is out of date.";
  document.querySelector("main").prepend(notice);
}
document.addEventListener("visibilitychange", reloadIfStale);
setInterval(reloadIfStale, 30000);
