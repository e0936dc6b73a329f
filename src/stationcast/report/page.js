// On a touch screen dragging must scroll the page, so figures zoom by their buttons only.
const dragmode = matchMedia("(pointer: fine)").matches ? "zoom" : false;
const plotConfig = {
  displayModeBar: true,
  displaylogo: false,
  modeBarButtons: [["zoomIn2d", "zoomOut2d", "pan2d", "resetScale2d"]],
  showTips: false,
};

// A figure is drawn when its <details> element first opens, and again whenever its width changes.
function drawPlots() {
  for (const plot of document.querySelectorAll(".plot")) {
    if (plot.closest("details:not([open])") || plot.drawnWidth === plot.clientWidth) continue;
    const figure = JSON.parse(plot.nextElementSibling.textContent);
    plot.drawnWidth = plot.clientWidth;
    const layout = { ...figure.layout, width: plot.clientWidth, height: plot.clientHeight, dragmode };
    Plotly.newPlot(plot, figure.data, layout, plotConfig);
  }
}

function revealHashTarget() {
  const target = document.getElementById(location.hash.slice(1));
  for (let details = target?.closest("details"); details; details = details.parentElement.closest("details")) {
    details.open = true;
  }
  target?.scrollIntoView();
}

// Browsers apply the print layout after `beforeprint`, so set the paper's width before drawing.
let detailsOpenedForPrint = [];
function setPrinting(isPrinting) {
  if (isPrinting) detailsOpenedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const details of detailsOpenedForPrint) details.open = isPrinting;
  document.body.classList.toggle("printing", isPrinting);
  drawPlots();
}

document.addEventListener("toggle", drawPlots, true);
addEventListener("resize", drawPlots);
addEventListener("hashchange", revealHashTarget);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
drawPlots();
revealHashTarget();
