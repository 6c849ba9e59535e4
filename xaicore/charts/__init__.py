"""Pure functions from results to Plotly figures, and the HTML report."""
