{%- set sizes = {'b': 2, 'a': 1, 'C': 3} -%}
{%- set rows = [{'n': 'x', 'v': 2}, {'n': 'y', 'v': 0}, {'n': 'z', 'v': 5}] -%}
{%- set state = namespace(total=0, seen=[]) -%}
{%- for key, size in sizes.items() if size > 1 -%}
  {%- set state.total = state.total + size * loop.index -%}
  {%- do state.seen.append(key ~ loop.revindex ~ loop.cycle('+', '-')) -%}
{%- endfor -%}
{%- set block | upper %} a {{ 1 + 1 }} {% endset -%}
{%- set results = [
  state.total, state.seen, block, sizes | dictsort | map('first') | join, sizes.get('q', 'none'),
  rows | selectattr('v') | map(attribute='n') | join('/'), rows | rejectattr('v', 'gt', 1) | list,
  (rows | sort(attribute='v', reverse=true) | first).n, [3, 1, 3] | unique | list, [1, 2] | sum,
  7 // 2, -7 // 2, -7 % 3, 7 / 2, 4 / 2, 2 ** 5, 1 + 2 * 3 ~ 4 if false else 1 < 2 < 2, 2.567 | round(1),
  '12' | int + 1, 'x' | int(7), 'a,b,,c'.split(','), ' a  b '.split(), 'abcdef'[1:-1], 'abc'[::-1],
  '%s-%d' % ('a', 1), '{}:{k}'.format(1, k='v'), 'xxaxx'.strip('x'), 'ab'.startswith(('c', 'a')),
  missing | default('d'), '' | default('e', true), none is none, 3 is odd, 'a' is string,
  'b' not in ['a'], 0 or 'fallback', 1 and [], range(5, 0, -2) | list, 'ab' * 2, (1, 'a'), sizes,
  'hello wORLD' | capitalize, [4, 9, 2] | max, 'a b' | length, ', '.join(['p', 'q']), -3 | abs,
] -%}
{% for result in results -%}
select {{ loop.index }} as position, $${{ result }}$$ as result
{{ 'union all' if not loop.last }}
{% endfor %}
{%- for nothing in [] %}broken{% else %}union all select 0, '{% raw %}{{ raw }}{% endraw %}'{% endfor %}
