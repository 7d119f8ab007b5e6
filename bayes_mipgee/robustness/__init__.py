"""How a result changes under other assumptions."""
