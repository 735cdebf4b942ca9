// Not a module: it has to run before the first paint.
{
  let chosen = null;
  try { chosen = localStorage.getItem("theme"); } catch { /* A framed page may have no storage. */ }
  document.documentElement.dataset.bsTheme =
    chosen ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
}
