return {identity()}
