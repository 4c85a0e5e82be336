/** Asking the source from a component. A question lasts as long as its component wants it, and no longer. */
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Advance, Failure, Gap, ItemOf, Question, RequestOf } from "../protocol.js";
import type { Source } from "./sources/source.js";

/** Browsers limit an element's height, and this many rows are near that limit. */
export const MAX_ITEMS = 500_000;

export const SourceContext = createContext(undefined as unknown as Source);

/** An answer, as far as it has come. */
export interface Answer<Item> {
  items: Item[];
  gaps: Gap[];
  progress?: Advance;
  error?: Failure;
  done: boolean;
  /** It was given up at `MAX_ITEMS`. */
  isCut?: boolean;
}

const PENDING: Answer<never> = { items: [], gaps: [], done: false };

/** Without a request, nothing is asked. */
export function useAnswer<Name extends Question>(name: Name, request?: RequestOf<Name>): Answer<ItemOf<Name>> {
  const source = useContext(SourceContext);
  const key = JSON.stringify(request);
  const [known, setKnown] = useState<{ key?: string; answer: Answer<ItemOf<Name>> }>({ answer: PENDING });
  useEffect(() => {
    if (key === undefined) return;
    const unwanted = new AbortController();
    let answer: Answer<ItemOf<Name>> = PENDING;
    source.ask(name, JSON.parse(key), unwanted.signal, (batch) => {
      const items = batch.items.length > 0 ? answer.items.concat(batch.items) : answer.items;
      const isCut = !batch.done && items.length >= MAX_ITEMS;
      const { progress = answer.progress, error, done = isCut } = batch;
      answer = { items, gaps: answer.gaps.concat(batch.gaps), progress, error, done, isCut };
      setKnown({ key, answer });
      if (isCut) unwanted.abort();
    });
    return () => {
      unwanted.abort();
      setKnown({ answer: PENDING });
    };
  }, [source, name, key]);
  return known.key === key ? known.answer : PENDING;
}
