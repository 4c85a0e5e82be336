/** Lets a component query the source. A query is cancelled as soon as the component no longer needs it. */
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Failure, Gap, ItemOf, Progress, Question, RequestOf } from "../protocol.js";
import type { Source } from "./sources/source.js";

/** Browsers limit an element's height, and this many rows are near that limit. */
export const MAX_ITEMS = 500_000;

export const SourceContext = createContext(undefined as unknown as Source);

/** The part of an answer that has arrived so far. */
export interface Answer<Item> {
  items: Item[];
  gaps: Gap[];
  progress?: Progress;
  error?: Failure;
  done: boolean;
  /** The query was cancelled at `MAX_ITEMS`. */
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
    const controller = new AbortController();
    let answer: Answer<ItemOf<Name>> = PENDING;
    source.ask(name, JSON.parse(key), controller.signal, (batch) => {
      const items = batch.items.length > 0 ? answer.items.concat(batch.items) : answer.items;
      const isCut = !batch.done && items.length >= MAX_ITEMS;
      const { progress = answer.progress, error, done = isCut } = batch;
      answer = { items, gaps: answer.gaps.concat(batch.gaps), progress, error, done, isCut };
      setKnown({ key, answer });
      if (isCut) controller.abort();
    });
    return () => {
      controller.abort();
      setKnown({ answer: PENDING });
    };
  }, [source, name, key]);
  return known.key === key ? known.answer : PENDING;
}
