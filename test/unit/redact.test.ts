import { expect, test } from 'vitest';
import { redact } from '../../src/util/redact.ts';

test.for([
  [
    'Invalid value: core.PodTemplateSpec{Env:[]core.EnvVar{core.EnvVar{Value:"a}\\"b"}}, N:(*int64)(0xc0)}: field is immutable',
    'Invalid value: field is immutable',
  ],
  ['Invalid value: []string{"a", "b"}: must be one', 'Invalid value: must be one'],
  ['Invalid value: ["a"]: must be two', 'Invalid value: must be two'],
  ['Invalid value: 123456: must be less', 'Invalid value: must be less'],
  ['Duplicate value: "hunter2"', 'Duplicate value'],
  ['Forbidden: it is immutable\n  core.Spec{\n- \tValue: hunter2,\n+ \tValue: x\n  }', 'Forbidden: it is immutable'],
  ['bad object map[data:map[password:hunter2]] here', 'bad object ... here'],
  ['bad args [--password hunter2] here', 'bad args ... here'],
  ['cut short {"password": "hunter2', 'cut short ...'],
  ["it doesn't like 'hunter2', nor `hunter2`", "it doesn't like '...', nor `...`"],
  ['has PASSWORD=hunter2, and token: hunter2', 'has PASSWORD=..., and token: ...'],
  [
    'failed calling webhook "a.b": Post "https://hook.shop.svc:443/t0ken?timeout=1s": service "hook" not found',
    'failed calling webhook "a.b": Post "https://hook.shop.svc:443": service "hook" not found',
  ],
  ['see redis://:pass/word@cache:6379 or https://[::1]:8/x.', 'see redis://... or https://[::1]:8.'],
])('%j loses what it quotes', ([said, kept]) => {
  expect(redact(said)).toBe(kept);
});

test.for([
  'deployments.apps "web" is forbidden: User "system:serviceaccount:a:b" cannot get resource "deployments/scale" in API group "" in the namespace "shop"',
  'pods "web" is forbidden: exceeded quota: small, requested: limits.cpu=500m, used: limits.cpu=2',
  'violates PodSecurity "restricted:latest": (containers "a", "b" must set securityContext.runAsNonRoot=true)',
  'may not be specified when `value` is not empty',
  '`selector` does not match template `labels`',
  "must consist of alphanumeric characters, '-', '_' or '.'",
  '[required-labels] spec.containers[0].image is not allowed',
  'ReplicaSet "web-5d4f" has timed out progressing.',
])('%j names things, and stays', (said) => {
  expect(redact(said)).toBe(said);
});

test('a long message is cleaned in linear time', () => {
  const started = process.cpuUsage();
  for (const piece of ['"a" ', '{', 'a', ' [a', 'a://', '\n ', " (e.g. '", 'a=']) redact(piece.repeat(100_000));
  expect(process.cpuUsage(started).user / 1000).toBeLessThan(3000);
});
