/**
 * A key clicks or focuses the control that lists it in `aria-keyshortcuts`, so it works only while that control is
 * shown.
 */
export function listenForKeys(): void {
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement;
    const isCommand = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
    if (isTyping || isCommand || event.defaultPrevented) return;
    // If no list has the focus, the down arrow moves it to the main list.
    const isOutsideList = event.key === "ArrowDown" && (event.target as Element).matches("body, a, button");
    const key = isOutsideList ? "l" : event.key;
    const scope = document.querySelector("dialog[open]") ?? document;
    const control = [...scope.querySelectorAll<HTMLElement>("[aria-keyshortcuts]")].find(
      (each) =>
        each.getAttribute("aria-keyshortcuts") === key && each.checkVisibility({ visibilityProperty: true }),
    );
    if (!control) return;
    event.preventDefault();
    if (event.repeat && !control.hasAttribute("data-repeats")) return;
    if (control.matches("a, button")) control.click();
    else control.focus();
  });
}
