"""Composing rate laws that no library holds, one equation at a time, from products of flat factors."""
