"""What a fit returns: equations, intervals, the verdict, saving and export."""
