"""From inputs to scenes.

`discovery` turns inputs into descriptions, by the rules in `missions`. `reading` opens them.
"""
