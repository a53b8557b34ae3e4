"""The interactive viewer. Python packs the data and writes the page; `js/main.js` runs in the browser."""
