"""The floors and ceilings that keep limiting cases (no spread, no events) inside floating point."""

# A stand-in for 0 under a division or a logarithm, and one for infinity.
TINY, HUGE = 1e-300, 1e300
# The same, with room to divide an ordinary number by it.
DIVISOR_FLOOR = 1e-290
# The same, for numbers that are multiplied in pairs.
FACTOR_FLOOR, FACTOR_CEILING = 1e-150, 1e150
# The same, for numbers that are squared and then used again.
SQUARE_FLOOR, SQUARE_CEILING = 1e-100, 1e100
# The exponential of a number within this of 0 is a safe factor.
LOG_LIMIT = 300.0
# A beta's concentration or a gamma's shape beyond which no table can tell it from a point.
POINT_SIZE = 1e30
