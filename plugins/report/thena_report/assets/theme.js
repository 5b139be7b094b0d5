// Light or dark: the system's choice, until the reader makes one.

function setUpTheme(button) {
  const root = document.documentElement;
  const key = "thena-theme";
  // A browser may refuse storage to a local file. The choice then lasts for this page alone.
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const stored = withStorage((storage) => storage.getItem(key));
  if (stored) root.dataset.theme = stored;
  button.append(icon("theme"));
  button.onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    withStorage((storage) => storage.setItem(key, root.dataset.theme));
  };
  onKeys(document, { t: () => button.click() });
}
