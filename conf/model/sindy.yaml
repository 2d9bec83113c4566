# Discover the terms. null leaves an option at its default.
_target_: eqdisc.Sindy
degree: null
functions: null
terms: null
order: 1
time: false
known: null
signs: null
conserved: null
forbidden: null
size: null
process_noise: false
discrete: false
