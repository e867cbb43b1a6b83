"""The judged metrics of DeepEval, Ragas and DIAL RAG Eval. Declaring them imports no library."""
