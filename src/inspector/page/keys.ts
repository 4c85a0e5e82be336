/** A key presses, or focuses, the control that names it in `aria-keyshortcuts`. So it works where that is shown. */
export function listenForKeys(): void {
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement;
    const isCommand = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
    if (isTyping || isCommand || event.defaultPrevented) return;
    // An arrow that has no list to move in goes to the main one.
    const isAdrift = event.key === "ArrowDown" && (event.target as Element).matches("body, a, button");
    const key = isAdrift ? "l" : event.key;
    const scope = document.querySelector("dialog[open]") ?? document;
    const control = [...scope.querySelectorAll<HTMLElement>("[aria-keyshortcuts]")].find(
      (each) => each.getAttribute("aria-keyshortcuts") === key,
    );
    if (!control) return;
    event.preventDefault();
    if (control.matches("a, button")) control.click();
    else control.focus();
  });
}
