// Plotly draws PNG and SVG in the browser, so the server needs no browser of its own.
if (!window.xaicoreExports) {
  window.xaicoreExports = true;
  document.addEventListener("click", (event) => {
    const { imageFormat, filename } = event.target.dataset ?? {};
    if (!imageFormat) return;
    const plot = event.target.closest("[class*='st-key-chart-']").querySelector(".js-plotly-plot");
    const size = { width: plot.clientWidth, height: plot.clientHeight };
    const scale = imageFormat === "png" ? 2 : 1;
    window.Plotly.downloadImage(plot, { format: imageFormat, filename, scale, ...size });
  });
}
