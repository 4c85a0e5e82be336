/** The tools' inputs are flat objects of strings. One declaration gives both the JSON Schema and the check. */
import type { InputSchema, JsonSchema } from "./types.js";

interface Field {
  description: string;
  maxLength: number;
  /** Kept out of the JSON Schema, since providers differ in the patterns that they accept. */
  rule?: { pattern: RegExp; expected: string };
}

export type Fields<Input> = {
  [Key in keyof Input]-?: Field & (undefined extends Input[Key] ? { optional: true } : { optional?: never });
};

/** Names in a store have at most 255 characters, and ids are shorter. */
export const NAME_LENGTH = 255;

export function checkpointField(description: string): Field {
  return { description, maxLength: NAME_LENGTH };
}

export function pathField(description: string): Field {
  const pattern = /^(?!(?:.*\/)?\.\.(?:\/|$))[^\0]+$/s;
  return {
    description,
    maxLength: 4096,
    rule: { pattern, expected: 'a path from the sandbox\'s root, without ".."' },
  };
}

function problemWith(value: unknown, { maxLength, rule }: Field): string | undefined {
  if (typeof value !== "string" || value === "" || value.length > maxLength)
    return `a string of 1 to ${maxLength} characters`;
  return rule && !rule.pattern.test(value) ? rule.expected : undefined;
}

export function inputSchema<Input>(declared: Fields<Input>): InputSchema<Input> {
  const fields = Object.entries<Field & { optional?: true }>(declared);
  const names = fields.map(([name]) => name);

  // Returns a new object each time, since frameworks modify the schemas that they are given.
  const jsonSchema = (): JsonSchema => ({
    type: "object",
    properties: Object.fromEntries(
      fields.map(([name, { description, maxLength, optional }]) => [
        name,
        // OpenAI's Responses API may make every field required, and then null is the only way to leave one out.
        { type: optional ? ["string", "null"] : "string", description, minLength: 1, maxLength },
      ]),
    ),
    required: fields.filter(([, { optional }]) => !optional).map(([name]) => name),
    additionalProperties: false,
  });

  const validate: InputSchema<Input>["~standard"]["validate"] = (input = {}) => {
    if (typeof input !== "object" || input === null || Array.isArray(input))
      return { issues: [{ message: "The input must be an object." }] };
    const given = new Map(Object.entries(input));
    const value: Record<string, unknown> = {};
    const issues: { message: string }[] = [];
    if ([...given.keys()].some((name) => !names.includes(name)))
      issues.push({ message: `This tool takes only these fields: ${names.join(", ")}.` });
    for (const [name, field] of fields) {
      // In a provider's strict mode, a model sends null for a field that it would otherwise omit.
      if (field.optional && (given.get(name) ?? null) === null) continue;
      value[name] = given.get(name);
      const expected = problemWith(value[name], field);
      if (expected) issues.push({ message: `${name} must be ${expected}.` });
    }
    return issues.length > 0 ? { issues } : { value: value as Input };
  };

  const standard = { version: 1, vendor: "varve", validate, jsonSchema: { input: jsonSchema, output: jsonSchema } };
  return Object.defineProperty(jsonSchema(), "~standard", { value: standard }) as InputSchema<Input>;
}
