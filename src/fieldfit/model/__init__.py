"""From formula lines and data to arrays and kernels.

`lines` sorts the formula, `freeze` fixes everything that depends on the data in a `Structure`,
and `built` joins a structure with rows of data into what an engine samples.
"""
