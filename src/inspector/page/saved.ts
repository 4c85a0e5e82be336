/** Choices that outlast a reload. A browser may refuse to store them, and they then last as long as the page. */

type Choice = "theme" | "order";

export function savedChoice(name: Choice): string {
  try {
    return localStorage.getItem(`varve-${name}`) ?? "";
  } catch {
    return "";
  }
}

export function saveChoice(name: Choice, value: string): void {
  try {
    localStorage.setItem(`varve-${name}`, value);
  } catch {}
}
