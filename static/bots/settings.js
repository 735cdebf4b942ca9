// Each list of models follows its provider. A stored model stays listed until the provider changes.

const catalogs = JSON.parse(document.getElementById("catalogs").textContent);

for (const select of document.querySelectorAll("select[data-follows]")) {
  const fields = select.form.elements;
  const provider = () => fields[select.dataset.follows].value || fields.provider.value;
  let shown;
  const fill = () => {
    if (shown === provider()) return;
    const chosen = select.value, names = new Set(catalogs[provider()]);
    if (shown === undefined && chosen) names.add(chosen);
    shown = provider();
    select.replaceChildren(select.options[0], ...[...names].map((name) => new Option(name, name)));
    select.value = names.has(chosen) ? chosen : "";
  };
  select.form.addEventListener("change", fill);
  fill();
}
