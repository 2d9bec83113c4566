# Given starts: starts=points starts.values=[[1,0],[0,1]]
kind: points
values: ???
