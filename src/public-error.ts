import type { CodedError } from "./api/errors.js";
import { type ErrorCode, VarveError as UntypedError } from "./errors.js";

type Arguments = ConstructorParameters<typeof UntypedError>;

/** Every failure of the library. Branch on `code`, which also narrows `details`; the message is for people. */
export type VarveError<Code extends ErrorCode = ErrorCode> = CodedError<Code>;

/** A class cannot have a union as its type, but `instanceof` narrows to the type of `prototype`, which can be one. */
export const VarveError = UntypedError as unknown as {
  new <Code extends ErrorCode>(
    code: Code,
    message: string,
    details?: Arguments[2],
    options?: Arguments[3],
  ): VarveError<Code>;
  // biome-ignore lint/suspicious/noExplicitAny: a subclass cannot extend the union, and must still belong to it.
  new (...values: Arguments): UntypedError & { readonly code: any; readonly details: any };
  readonly prototype: VarveError;
};
