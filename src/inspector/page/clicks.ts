/**
 * A double click counts as one. Its first click has already acted, so the second would repeat that, or land on
 * whatever has come under the pointer. Controls that are meant to be clicked in a row have `data-repeats`.
 */
export function ignoreSecondClicks(): void {
  const ignore = (event: MouseEvent): void => {
    if (event.detail < 2 || (event.target as Element).closest("[data-repeats]")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignore, { capture: true });
}
