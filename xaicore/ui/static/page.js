if (!window.xaicoreListening) {
  window.xaicoreListening = true;

  // Plotly draws PNG and SVG in the browser, so the server needs no browser of its own.
  document.addEventListener("click", (event) => {
    const { imageFormat, filename } = event.target.dataset ?? {};
    if (!imageFormat) return;
    const plot = event.target.closest("[class*='st-key-chart-']").querySelector(".js-plotly-plot");
    const size = { width: plot.clientWidth, height: plot.clientHeight };
    const scale = imageFormat === "png" ? 2 : 1;
    window.Plotly.downloadImage(plot, { format: imageFormat, filename, scale, ...size });
  });

  // Page links can't carry an anchor, and a finding's evidence may be far down its page.
  document.addEventListener("click", (event) => {
    if (!event.target.closest("a[href*='evidence=']:not([href*='evidence=tests'])")) return;
    const deadline = Date.now() + 5000;
    const waiting = setInterval(() => {
      const section = document.querySelector("[data-test-script-state=notRunning] #evidence");
      section?.scrollIntoView({ behavior: "smooth" });
      if (section || Date.now() > deadline) clearInterval(waiting);
    }, 200);
  }, true);
}
