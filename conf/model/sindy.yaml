# Discover the terms. null leaves an option at its default.
_target_: eqdisc.Sindy
degree: null
functions: null
terms: null
order: null  # by default the data choose it, and the rest of the structure
time: false
known: null
signs: null
conserved: null
forbidden: null
size: null
process_noise: null
discrete: false
